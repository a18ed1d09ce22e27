"""The ``which`` command, with real workers, and what subscribers hear."""

import json
from itertools import cycle

import pytest
import trio

from pyroost.actors.messages import Selected
from tests.choosing.support import HOSTILE_NAMES, patiently, project
from tests.support.trees import installation, script, venv, write

HANG = "exec /bin/sleep 600"


def answer(machine, *words, **options):
    done = machine.run("which", "--json", *words, **options)
    return json.loads(done.stdout), done


def test_the_interpreter_goes_to_standard_output_and_the_reason_to_standard_error(machine):
    prefix = venv(machine.workspace / ".venv")
    venv(machine.workspace / "spare")
    write(machine.workspace / "src/a.py")
    done = machine.run("which", "src/a.py", "--explain", cwd=machine.workspace)
    assert (done.returncode, done.stdout) == (0, f"{prefix}/bin/python\n")
    assert "nearest .venv" in done.stderr
    assert "spare" in done.stderr


def test_the_json_holds_the_listings_record(machine):
    venv(machine.workspace / ".venv")
    selection, _ = answer(machine, machine.workspace)
    report, _ = machine.report(machine.workspace)
    assert [selection["environment"]] == machine.own(report["environments"])
    assert selection.keys() == {
        "environment",
        "reason",
        "considered",
        "complete",
        "source",
        "remedy",
    }


@pytest.mark.parametrize("name", HOSTILE_NAMES, ids=range(len(HOSTILE_NAMES)))
def test_a_path_stays_literal(machine, name):
    prefix = venv(machine.workspace / name / ".venv")
    done = machine.run("which", write(prefix.parent / "src/a.py"))
    assert done.stdout == f"{prefix}/bin/python\n"
    assert done.stderr.count("\n") == 1
    assert "\x1b" not in done.stderr


def test_a_broken_dot_venv_prints_no_interpreter(machine):
    venv(machine.workspace / ".venv", machine.folder / "gone/python")
    done = machine.run("which", machine.workspace)
    assert (done.returncode, done.stdout) == (1, "")
    assert "gone/python" in done.stderr


def test_a_missing_path_is_one_error(machine):
    done = machine.run("which", "absent.py")
    assert (done.returncode, done.stderr) == (
        1,
        f"pyroost: {machine.home}/absent.py does not exist\n",
    )


def test_a_hanging_interpreter_is_not_even_started_for_a_healthy_dot_venv(machine):
    mark = machine.folder / "started"
    for name in ("python", "python3", "python3.9"):
        script(machine.bin / name, f": > {mark}; {HANG}")
    venv(machine.workspace / ".venv")
    write(machine.workspace / ".python-version", "3.9\n")
    selection, done = answer(machine, machine.workspace, "--deadline", "600")
    assert (done.returncode, selection["complete"]) == (0, True)
    assert not mark.exists()


def test_a_hanging_interpreter_that_could_be_the_answer_makes_it_incomplete(machine):
    hanging = script(machine.bin / "python", HANG)
    healthy = installation(machine.folder / "healthy")
    variables = {"PATH": f"{machine.bin}:{healthy.parent}"}
    selection, done = patiently(
        lambda deadline: answer(machine, f"--deadline={deadline}", variables=variables),
        lambda outcome: outcome[0]["environment"],
    )
    assert (done.returncode, selection["complete"]) == (3, False)
    assert str(hanging) in selection["reason"]
    assert selection["environment"]["prefix"] == str(machine.folder / "healthy")
    assert machine.leftovers() == []


def test_a_hanging_interpreter_that_could_not_be_the_answer_is_left_alone(machine):
    script(machine.bin / "python3.9", HANG)
    healthy = installation(machine.folder / "healthy", "3.12.1")
    write(machine.workspace / ".python-version", "3.12\n")
    variables = {"PATH": f"{machine.bin}:{healthy.parent}"}
    selection, done = answer(machine, machine.workspace, "--deadline", "600", variables=variables)
    assert (done.returncode, selection["environment"]["version"]) == (0, "3.12.1")


@pytest.mark.mount
def test_a_dead_mount_on_the_path_does_not_hold_up_a_healthy_dot_venv(machine, dead_mount):
    venv(machine.workspace / ".venv", uv="0.9")
    with dead_mount() as dead:
        variables = {"PATH": f"{dead}/bin:{machine.bin}"}
        selection, done = answer(
            machine, machine.workspace, "--deadline", "600", variables=variables
        )
    assert (done.returncode, selection["environment"]["kind"]) == (0, "uv")


@pytest.mark.mount
def test_a_dot_venv_in_a_dead_mount_is_not_passed_over(machine, dead_mount):
    venv(machine.workspace / "venv")
    write(machine.workspace / ".venv", f"{machine.folder}/mnt/env\n")
    with dead_mount() as dead:
        selection, done = patiently(
            lambda deadline: answer(machine, machine.workspace, f"--deadline={deadline}"),
            lambda outcome: str(dead) in outcome[0]["reason"],
        )
    assert (done.returncode, selection["environment"]) == (3, None)
    assert str(dead) in selection["reason"]


class Owner:
    """A plug-in that keeps an environment for the workspace."""

    api_version = 1
    name = "owner"

    def scan(self, context):
        from pyroost import Environment

        if context.variable("OWNER_FAILS"):
            raise RuntimeError("no store")
        prefix = context.in_home("store")
        yield Environment(
            kind="owner",
            prefix=prefix,
            executable=prefix + "/python",
            project=context.workspaces[0],
        )


@pytest.mark.parametrize("fails", ["", "1"])
async def test_a_plug_in_has_a_say_only_where_no_file_decides(machine, fails):
    app, options = project(machine.workspace), {"variables": {"OWNER_FAILS": fails}}
    async with machine.roost([app], managers=[f"{__name__}:Owner"], **options) as roost:
        selection = await roost.which(app, deadline=30)
        assert selection.complete == (not fails), selection.reason
        assert "no store" in selection.reason if fails else selection.environment.kind == "owner"
        venv(app / ".venv")
        selection = await roost.which(app, deadline=30)
        assert (selection.complete, selection.environment.kind) == (True, "venv")


async def test_subscribers_hear_of_each_new_answer_even_if_no_record_changes(machine):
    app = machine.workspace
    first, *later = (str(venv(app / name)) for name in "abcdefghij")
    old = installation(machine.folder / "old", "3.7.1")
    write(app / ".venv", "a\n")

    async def keep_choosing():
        """Nothing shows when the first answer has been noted, and only later ones are changes."""
        for prefix in cycle(later):
            await trio.sleep(2)
            write(machine.folder / "next", prefix).replace(app / ".venv")

    async def next_answer(changes):
        async for change in changes:
            if isinstance(change, Selected):
                assert change.workspace == str(app)
                if change.selection.environment:  # a check may straddle two edits
                    return change.selection.environment.prefix

    variables = {"PATH": str(old.parent)}
    async with machine.roost([app], variables=variables) as roost:
        await roost.refresh()
        with trio.fail_after(120):
            async with roost.subscribe(watch=True) as changes:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(keep_choosing)
                    assert await next_answer(changes) in later, f"{first} was no change"
                    nursery.cancel_scope.cancel()
                write(app / ".python-version", "3.7\n")
                (app / ".venv").unlink()
                while (heard := await next_answer(changes)) in later:
                    pass
                assert heard == str(machine.folder / "old")
