"""The rows that are a share of PET's time."""

import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.commands import PYROOST, running_daemon, time_at_a_terminal, time_listing
from bench.lab import Lab, Scene
from bench.layouts import make_venv
from bench.results import OURS, Row, WrongAnswer, share_of_pet
from bench.servers import Server, warm_server


def venvs_cold(lab: Lab, row: Row, *, bare: bool = False) -> None:
    scene = lab.venvs(lab.options.venvs, bare=bare)
    samples = lab.interleave({f: partial(time_listing, lab, f, scene) for f in lab.rivals})
    what = f"{_venvs(lab, bare)}, whole command, no cache or daemon"
    row.figures.append(share_of_pet(what, samples, 0.6))


def venvs_warm(lab: Lab, row: Row, *, bare: bool = False) -> None:
    samples = _time_refreshes(lab, lab.venvs(lab.options.venvs, bare=bare), may_change=True)
    what = f"{_venvs(lab, bare)}, refresh on a warm server"
    row.figures.append(share_of_pet(what, samples, 0.05))


def _venvs(lab: Lab, bare: bool) -> str:
    return f"{lab.options.venvs:,} {'bare ' if bare else ''}venvs"


def zoo_warm(lab: Lab, row: Row) -> None:
    scene = lab.zoo()
    # As PET does, the drop-in leaves out a workspace's tox and nox environments.
    offered = frozenset(p for p in scene.prefixes if "/.tox/" not in p and "/.nox/" not in p)
    samples = _time_refreshes(lab, scene._replace(prefixes=offered), may_change=False)
    row.figures.append(share_of_pet("The zoo, refresh on a warm server", samples, 0.15))


def zoo_daemon(lab: Lab, row: Row) -> None:
    scene = lab.zoo()
    variables = lab.variables(scene.variables)
    runners = {finder: partial(time_listing, lab, finder, scene) for finder in lab.rivals}
    runners[OURS] = partial(time_listing, lab, OURS, scene, variables)
    with running_daemon(variables):
        samples = lab.interleave(runners)
    row.figures.append(share_of_pet("The zoo, whole command through the daemon", samples, 0.25))


def zoo_at_a_terminal(lab: Lab, row: Row) -> None:
    scene = lab.zoo()
    variables = lab.variables(scene.variables) | {"TERM": "xterm"}
    runners = {finder: partial(time_listing, lab, finder, scene) for finder in lab.rivals}
    command = [PYROOST, "list", *scene.workspaces]
    runners[OURS] = partial(time_at_a_terminal, command, variables, b" environments")
    with running_daemon(variables):
        samples = lab.interleave(runners)
    row.figures.append(share_of_pet("The zoo, a later `list` at a terminal", samples, 0.25))


def zoo_cold(lab: Lab, row: Row) -> None:
    scene = lab.zoo()
    samples = lab.interleave({f: partial(time_listing, lab, f, scene) for f in lab.listers})
    row.figures.append(share_of_pet("The zoo, whole command, no cache or daemon", samples, 2.5))
    if others := [name for name in lab.listers if name not in lab.rivals]:
        row.notes.append(f"For {' and '.join(others)} the job is smaller: interpreters only.")


def _time_refreshes(lab: Lab, scene: Scene, *, may_change: bool) -> dict[str, list[float]]:
    with ExitStack() as stack:
        lab.say("warming the servers")
        servers = {f: stack.enter_context(warm_server(lab, f, scene)) for f in lab.rivals}
        if may_change:
            _check_that_changes_are_seen(servers[OURS], Path(min(scene.prefixes)).parent)
        return lab.interleave({finder: server.time_refresh for finder, server in servers.items()})


def _check_that_changes_are_seen(server: Server, folder: Path) -> None:
    """A server that only repeated itself would be very fast."""
    prefix = folder / "newcomer"

    def expect(kinds: list[str], change: str) -> None:
        for _ in range(2):  # the second leaves the server warm for the next change
            found = [each["kind"] for each in server.refresh()[1] if each["prefix"] == str(prefix)]
            if found != kinds:
                raise WrongAnswer(f"a warm refresh missed {change}")

    try:
        make_venv(prefix)
        expect(["Venv"], "a new venv")
        with (prefix / "pyvenv.cfg").open("a") as config:
            config.write("uv = 0.5.0\n")
        expect(["Uv"], "an edit to pyvenv.cfg")
    finally:
        shutil.rmtree(prefix)
    expect([], "the removal of a venv")
