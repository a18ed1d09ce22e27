"""Programs called python that hang, flood, lie or multiply. Real processes throughout."""

import signal
import subprocess

import psutil
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from pyroost.supervision.processes.launchers import wait_until
from tests.support.machine import eventually
from tests.support.patience import list_until_deadline, stretched
from tests.support.processes import is_alive, named
from tests.support.trees import REAL_PYTHON, REAL_VERSION, binary, link, script, venv, write

pytestmark = pytest.mark.slow

SLEEP = "exec /bin/sleep 600"


def problems(machine, report):
    records = machine.own(report["environments"])
    return {
        r["executable"].rpartition("/")[2]: r["problem"] and r["problem"]["code"] for r in records
    }


def manager(report, name):
    return next(each for each in report["managers"] if each["name"] == name)


def record_with_alias(report, path):
    return next(r for r in report["environments"] if str(path) in r["aliases"])


def test_sleeping_interpreters_are_named_and_the_rest_listed_on_time(machine):
    sleepers = [
        script(machine.bin / "python3.7", SLEEP),
        script(machine.bin / "python3.8", "trap '' TERM\nwhile :; do /bin/sleep 1; done"),
        script(machine.bin / "python3.9", f"/usr/bin/setsid /bin/sleep 600 &\n{SLEEP}"),
    ]
    healthy = script(machine.bin / "python3", f'exec {REAL_PYTHON} "$@"')
    venv(machine.workspace / ".venv")

    report, done = list_until_deadline(machine, machine.workspace)

    assert problems(machine, report) == {"python": None} | {
        s.name: "unresponsive" for s in sleepers
    }
    assert record_with_alias(report, healthy)["version"] == REAL_VERSION
    assert manager(report, "system")["status"] == "partial"
    assert manager(report, "system")["blocked_on"] == list(map(str, sleepers))
    assert manager(report, "workspace")["status"] == "ok"
    assert str(sleepers[0]) in done.stderr
    assert machine.leftovers() == []


def test_a_daemon_left_by_an_interpreter_that_answers_is_ended(machine):
    body = f'/usr/bin/setsid /bin/sh -c "/bin/sleep 600 &"\nexec {REAL_PYTHON} "$@"'
    wrapper = script(machine.bin / "python", body)
    report, done = machine.report()
    assert done.returncode == 0
    assert record_with_alias(report, wrapper)["version"] == REAL_VERSION
    assert machine.leftovers() == []


@pytest.mark.parametrize(
    "noise",
    [
        "/usr/bin/head -c 131072 /dev/zero >&2",
        r"printf '\377\376\200 no newline'",
        "/bin/sleep 0.5",
        'echo "$@"',
    ],
    ids=["stderr", "not-utf-8", "slow", "echoes-its-arguments"],
)
def test_a_noisy_wrapper_gives_its_true_facts(machine, noise):
    wrapper = script(machine.bin / "python", f'{noise}\nexec {REAL_PYTHON} "$@"')
    report, done = machine.report()
    assert done.returncode == 0
    assert record_with_alias(report, wrapper)["version"] == REAL_VERSION


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("exec /usr/bin/yes", "wrote over 8 MiB"),
        ("echo 'no such version' >&2; exit 127", "status 127: no such version"),
        ("echo 'pyroost-answer:{\"prefix\": 3}'", "malformed"),
        ('"$0" "$@"; :', "started over 48 processes"),
    ],
    ids=["floods", "fails", "lies", "calls-itself"],
)
def test_a_definite_fault_is_named_and_leaves_the_manager_ok(machine, body, cause):
    script(machine.bin / "python", body)
    report, done = machine.report(f"--deadline={stretched(3)}")
    (record,) = machine.own(report["environments"])
    assert record["problem"]["code"] == "probe-failed"
    assert cause in record["problem"]["message"]
    assert done.returncode == 0
    assert machine.leftovers() == []


def test_a_wrapper_that_calls_pyroost_does_not_recurse(machine):
    log = machine.folder / "runs"
    finder = machine.command("list")[0]
    body = f'echo run >> {log}\n{finder} list >/dev/null\nexec {REAL_PYTHON} "$@"'
    wrapper = script(machine.bin / "python", body)
    report, _ = machine.report("--deadline", "30")
    assert record_with_alias(report, wrapper)["version"] == REAL_VERSION
    assert log.read_text() == "run\n"
    assert machine.leftovers() == []


def test_what_cannot_start_is_named_with_the_cause(machine):
    script(machine.bin / "python3.5", "", shebang="/no/such/shell")
    binary(machine.bin / "python3.6", "s390x")
    write(machine.bin / "python3.7", "not executable")
    link(machine.bin / "python3.8", "gone")
    link(machine.bin / "python3.9", "python3.9")
    report, done = machine.report()
    assert problems(machine, report) == {
        "python3.5": "shebang-missing",
        "python3.6": "wrong-architecture",
        "python3.7": "not-executable",
        "python3.8": "base-missing",
        "python3.9": "unreadable",
    }
    assert done.returncode == 0


def test_an_answer_is_remembered_until_the_interpreter_changes(machine):
    log = machine.folder / "runs"
    body = f'echo run >> {log}\nexec {REAL_PYTHON} "$@"'
    script(machine.bin / "python", body)
    first, _ = machine.report()
    second, _ = machine.report()
    assert log.read_text() == "run\n"
    assert first["environments"] == second["environments"]

    script(machine.bin / "python", "# edited\n" + body)
    machine.report()
    assert log.read_text() == "run\n" * 2

    for entry in machine.cache.glob("probes-v1/*"):
        entry.write_text("{ damaged")
    third, _ = machine.report()
    assert third["environments"] == first["environments"]


async def test_twenty_resolves_of_a_hanging_interpreter_share_one_probe(machine):
    log = machine.folder / "runs"
    sleeper = script(machine.bin / "python", f"echo run >> {log}\n{SLEEP}")
    records, deadline = [], stretched(2)

    async def resolve():
        records.append(await roost.resolve(sleeper, deadline=deadline))

    async with machine.roost() as roost:
        async with trio.open_nursery() as nursery:
            for _ in range(20):
                nursery.start_soon(resolve)
        assert machine.leftovers() == []
    assert log.read_text() == "run\n"
    assert len(records) == 20
    assert {record.problem.code for record in records} == {"unresponsive"}


async def test_a_cancelled_refresh_writes_no_cache(machine):
    script(machine.bin / "python3", f'exec {REAL_PYTHON} "$@"')
    script(machine.bin / "python3.7", SLEEP)
    async with machine.roost() as roost:
        with trio.move_on_after(1.5):
            await roost.refresh(deadline=60)
        assert machine.leftovers() == []
        await trio.sleep(0.3)
    assert not list(machine.cache.glob("probes-v1/*"))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_all_work_ends_with_the_host(machine, ending):
    script(machine.bin / "python", f"/usr/bin/setsid /bin/sleep 600 &\n{SLEEP}")

    command = machine.command("list", "--deadline", "60")
    with subprocess.Popen(command, env=machine.variables, cwd="/", stderr=subprocess.PIPE) as host:
        assert eventually(lambda: len(named(machine.leftovers(), "sleep")) == 2)
        host.send_signal(ending)
        assert b"Traceback" not in host.stderr.read()
    assert host.returncode == (130 if ending == signal.SIGINT else -ending)
    assert eventually(lambda: not machine.leftovers())


async def test_a_killed_fork_server_is_replaced(machine):
    venv(machine.workspace / ".venv")
    before = set(psutil.Process().children())
    async with machine.roost([machine.workspace]) as roost:
        first = await roost.refresh()
        (server,) = set(psutil.Process().children()) - before
        workers = server.children()
        server.kill()
        assert await wait_until(lambda: not any(is_alive(p.pid) for p in (server, *workers)), 30)
        await wait_all_tasks_blocked()  # by when the roost has heard of it
        second = await roost.refresh()
        assert second.complete
        assert second.environments == first.environments
