"""Try what the daemon remembers of its walks, by comparing it with a command that works alone.

This is for the calm, when no kill makes a worker forget. Each trial has a tree of its own and makes
one change, since a second could have the right piece done again by luck.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import trio

from bench.layouts import make_venv
from bench.stress.clients import Stage
from bench.stress.evidence import Call
from bench.stress.inspection import ask_both, warm_records
from bench.stress.world import WALKED, break_venv

_SETTLING = 0.05
"""What has changed any more recently is not remembered."""
_FEW, _MANY = 3, 200
_SHORTEST, _LONGEST = 0.002, 60.0

Params = dict[str, Any]


def add(project: Path, params: Params) -> None:
    make_venv(project / "env", bare=True)


def rename(project: Path, params: Params) -> None:
    (project / ".venv").rename(project / "env")


def edit(project: Path, params: Params) -> None:
    """In place, so that no folder changes."""
    with (project / ".venv/pyvenv.cfg").open("a") as config:
        config.write("uv = 0.9\n")


def relink(project: Path, params: Params) -> None:
    """No name changes, only where some lead."""
    break_venv(project / ".venv")


def share(project: Path, params: Params) -> None:
    """Nothing changes but the caller, whose variable leads uv to where no walk goes."""
    params["variables"]["UV_PROJECT_ENVIRONMENT"] = str(project / ".cache/env")


_DEEDS: tuple[Callable[[Path, Params], None], ...] = (add, rename, edit, relink, share)


async def try_remembered_walks(stage: Stage, program: str) -> None:
    for deed in _DEEDS:
        await _change_after_a_walk(stage, program, deed)
    await _cut_walks_short(stage, program)


async def _change_after_a_walk(
    stage: Stage, program: str, deed: Callable[[Path, Params], None]
) -> None:
    context = f"{WALKED}-{deed.__name__}"
    with _tree(stage, context) as tree:
        project, params = _fill(tree, _FEW), stage.world.params(context)
        (project / "pyproject.toml").write_text('[project]\nname = "p"\n')
        (project / "uv.lock").touch()
        make_venv(project / ".cache/env", bare=True)
        await trio.sleep(_SETTLING)
        before = await warm_records(stage, context, params)
        deed(project, params)
        if (await ask_both(stage, program, context, params)).cold == before:
            stage.evidence.mishaps.append(f"{context}: its change made no difference")


async def _cut_walks_short(stage: Stage, program: str) -> None:
    """Deadlines grow in small steps, so on any machine some fall in the middle of the walk."""
    context = f"{WALKED}-cut"
    with _tree(stage, context) as tree:
        params = stage.world.params(context)
        await warm_records(stage, context, params)  # so that no deadline is spent on a start
        _fill(tree, _MANY)
        await trio.sleep(_SETTLING)
        deadline = _SHORTEST
        async with stage.connect() as wire:
            while deadline < _LONGEST:
                call = Call("refresh", context, round(deadline, 4), place=context)
                await stage.answer(wire, await wire.ask(call, params | {"scope": str(tree)}))
                if call.listing and call.listing.statuses.get("workspace") == "ok":
                    break
                stage.tally["walks cut short"] += 1
                deadline *= 1.25
        await ask_both(stage, program, context, params)


@contextmanager
def _tree(stage: Stage, context: str) -> Iterator[Path]:
    """The workspace of a context that lasts for one trial."""
    stage.world.places[context] = (context,)
    tree = stage.world.root / context
    tree.mkdir()
    try:
        yield tree
    finally:
        shutil.rmtree(tree)


def _fill(tree: Path, projects: int) -> Path:
    """Make some projects, each with a ``.venv``, and return the first."""
    for number in range(projects):
        make_venv(tree / f"group{number % 10}/project{number}/.venv", bare=True)
    return tree / "group0/project0"
