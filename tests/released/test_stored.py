"""What a release stored opens, whole, in this one.

The files in ``stored`` are as that release wrote them, with ``$name`` for what belongs to one
machine. Their names are worked out here by the release's own recipe, and not by today's code.
"""

import hashlib
import json
import os
import time
from pathlib import Path
from string import Template

import pytest

from pyroost.actors.jobs import Invocation
from pyroost.actors.worker.setup import prepare
from pyroost.features.hook.rules import nearest_rule
from pyroost.locators.disk.mounts import mount_of
from pyroost.supervision.processes.tree import identity_of
from tests.scripts.support import write_script
from tests.support import trees
from tests.support.inprocess import call


@pytest.fixture
def restore(machine):
    def restore(name, path, **values):
        text = (Path(__file__).parent / "stored" / name).read_text(encoding="utf-8")
        return trees.write(path, Template(text).substitute(values, root=machine.folder))

    return restore


@pytest.fixture
def base(machine):
    return trees.installation(machine.folder / "python", "3.11.2")


def digest(text, length):
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def test_settings(machine, restore):
    home = machine.home
    file = restore("settings-v1.toml", home / ".config/pyroost/config.toml")
    invocation = Invocation(variables={"HOME": str(home)})
    setup = call(prepare, invocation)
    context = setup.context
    assert (context.depth, context.search_paths) == (7, (f"{home}/sandboxes",))
    assert (context.cache_dir, context.executables) == (
        f"{home}/kept",
        {"poetry": f"{home}/poetry"},
    )
    assert context.variable("PYROOST_SCRIPT_CACHE") == f"{home}/scripts"
    assert setup.deadlines == {"conda": 20}
    assert [each.finder for each in setup.managers if each.finder] == [f"{file.parent}/finder"]


def test_redirect(machine, restore):
    chosen = trees.venv(machine.workspace / "envs/dev")
    trees.venv(machine.workspace / "venv")
    restore("redirect-v1", machine.workspace / ".venv")
    assert machine.run("which", machine.workspace).stdout == f"{chosen}/bin/python\n"


def test_script_environment(machine, restore, base):
    key = digest(f"v1\ninterpreter={base}\ndeps=rich", 16)
    prefix = trees.venv(machine.cache / "script-envs-v1" / key, base, "3.11.2")
    restore("script-sidecar-v1.json", prefix / ".meta.json", base=base)
    script = write_script(machine.workspace / "report.py", "rich")
    assert machine.run("which", script).stdout == f"{prefix}/bin/python\n"


async def test_script_association(machine, restore):
    chosen = trees.venv(machine.workspace / "envs/dev")
    script = write_script(machine.workspace / "report.py")
    folder = machine.home / ".local/share/pyroost/script-associations"
    restore("script-association-v1.json", folder / f"{digest(str(script), 32)}.json")
    async with machine.roost() as roost:
        selection = await roost.script_environment(script, deadline=60)
    assert selection.environment.prefix == str(chosen)


def test_probe(machine, restore, base):
    wrapper = trees.script(machine.bin / "python3.9", f"exit 1  # stands for {base}")
    statuses = (wrapper.stat(), base.stat())
    signatures = [[s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns] for s in statuses]
    variables = {name: machine.variables[name] for name in ("HOME", "LANG", "PATH")}
    key = json.dumps([str(wrapper), variables | {"PYROOST_PROBING": "1"}], sort_keys=True)
    file = machine.cache / "probes-v1" / f"{digest(key, 32)}.json"
    restore("probe-v1.json", file, base=base, signatures=signatures)
    record = json.loads(machine.run("resolve", "--json", wrapper).stdout)
    assert (record["version"], record["problem"]) == ("3.11.2", None)


def test_silence(machine, restore):
    wrapper = trees.script(machine.bin / "python3.9", "exit 1")
    s = wrapper.stat()
    variables = {name: machine.variables[name] for name in ("HOME", "LANG", "PATH")}
    key = json.dumps([str(wrapper), variables | {"PYROOST_PROBING": "1"}], sort_keys=True)
    file = machine.cache / "silences-v1" / f"{digest(key, 32)}.json"
    signature = [s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns]
    restore("silence-v1.json", file, signature=signature, now=time.time())
    (record,) = machine.own(machine.report()[0]["environments"])
    assert record["problem"]["code"] == "unresponsive"


def test_hook_rule(machine, restore):
    state, folder = machine.folder / "state", str(machine.workspace)
    restore("allowed-v1.json", state / "allowed-v1" / f"{digest(folder, 32)}.json")
    assert nearest_rule(str(state), folder) == (folder, True)


async def test_dead_paths(machine, restore):
    place = machine.folder / "mnt"
    trees.venv(place / ".venv")
    pid, birth = identity_of(os.getpid())
    file = machine.cache / "dead-paths-v1" / f"{pid}-{birth}.json"
    restore("dead-paths-v1.json", file, pid=pid, birth=birth, mount=mount_of(str(place))[1])
    async with machine.roost([place]) as roost:
        report = await roost.refresh(deadline=60)
    assert [each.blocked_on for each in report.managers if each.blocked_on] == [(str(place),)]
