import os
import subprocess

import pytest
import trio

from pyroost.actors.caller import Caller
from pyroost.cli.doctor import _sizes
from pyroost.features import measuring
from pyroost.features.measuring import measure_sizes
from pyroost.locators.disk.sizes import Ledger, Sizes, Tree, walk
from pyroost.supervision.deadlines import Deadline
from tests.support.console import KeptConsole
from tests.support.trees import link, write

MIB = 1 << 20


@pytest.fixture
def prefixes(machine):
    first, second = machine.folder / "first", machine.folder / "second"
    shared = write(first / "lib/shared", os.urandom(4 * MIB))
    os.link(write(first / "own", os.urandom(2 * MIB)), first / "own-again")
    write(first / "envs/inner/file", os.urandom(MIB))
    link(second / "outside", write(machine.folder / "outside/file", os.urandom(8 * MIB)).parent)
    os.link(shared, second / "shared")
    return [str(each) for each in (first, second, first / "envs/inner")]


async def test_hard_links_count_once_and_no_link_is_followed(machine, prefixes):
    told = []
    async with machine.roost() as roost:
        sizes = await measure_sizes(
            roost._caller,
            prefixes,
            Deadline.after(60, trio.current_time()),
            on_measured=lambda *counts: told.append(counts),
        )
    in_mib = [(s.prefix, s.bytes // MIB, s.exclusive_bytes // MIB) for s in sizes.environments]
    assert in_mib == list(zip(prefixes, (6, 4, 1), (2, 0, 1), strict=True))
    assert sizes.complete
    assert told == [(0, 3), (1, 3), (2, 3), (3, 3)]
    du = subprocess.run(["du", "-skc", *prefixes[:2]], capture_output=True, text=True, check=True)
    assert sizes.total_bytes // 1024 == int(du.stdout.split()[-2])


def test_a_shared_file_is_freed_with_its_last_link(prefixes):
    ledger = Ledger()
    assert (ledger.add(walk(prefixes[0])) // MIB, ledger.kept // MIB) == (3, 4)
    assert (ledger.add(walk(prefixes[1])) // MIB, ledger.kept // MIB) == (4, 0)


def test_a_folder_that_cannot_be_read_leaves_a_lower_bound(prefixes):
    def refusing(operation, path):
        if path.endswith("/lib"):
            raise PermissionError(13, "Permission denied")
        return operation(path)

    size = walk(prefixes[0], call=refusing).size
    assert (size.bytes // MIB, size.complete, size.measured) == (3, False, True)


async def test_what_the_deadline_leaves_out_is_not_measured(machine, prefixes):
    async with machine.roost() as roost:
        past = Deadline.after(1, trio.current_time() - 2)
        sizes = await measure_sizes(roost._caller, prefixes, past)
    assert [(each.measured, each.complete) for each in sizes.environments] == [(False, False)] * 3
    assert not sizes.complete


def test_doctor_prints_no_zero_for_a_size_that_it_did_not_measure():
    lines = _sizes(Sizes((Tree("/far").size,), 0, False), KeptConsole())
    text = "".join(piece for line in lines for piece, _ in line)
    assert "not measured" in text
    assert "0" not in text


async def test_a_large_folder_is_shared_out_and_comes_to_the_same(machine, monkeypatch):
    prefix, outside = machine.folder / "large", write(machine.folder / "outside", "x" * 9000)
    files = [
        write(prefix / f"{n % 5}/{n % 30}/{n}", "x" * n)
        for n in range(measuring._FILES_PER_BATCH + 2000)
    ]
    for folder in sorted({file.parent for file in files}):
        os.link(files[0], folder / "inside")
        os.link(outside, folder / "outside")
    batches, read = [], Caller.read
    monkeypatch.setattr(Caller, "read", lambda *a, **how: batches.append(a) or read(*a, **how))
    async with machine.roost() as roost:
        deadline = Deadline.after(60, trio.current_time())
        sizes = await measure_sizes(roost._caller, [str(prefix)], deadline)
    assert len(batches) > 1 and sizes.environments == (walk(str(prefix)).size,)
    du = subprocess.run(["du", "-sk", prefix], capture_output=True, text=True, check=True)
    assert sizes.total_bytes // 1024 == int(du.stdout.split()[0])
    assert (
        sizes.total_bytes - sizes.environments[0].exclusive_bytes == outside.stat().st_blocks * 512
    )
