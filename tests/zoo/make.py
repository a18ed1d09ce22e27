"""Build a zoo of real Python environments with the real tools, and the truth about them.

    python -m tests.zoo.make DEST [--only KIND,...]

DEST gets tools/, home/ (a HOME of its own, so that every tool uses its default locations),
projects/, state/ (what is already built) and truth.json. A second run builds only what is
missing. The zoo holds absolute paths: rebuild it instead of moving it.

It needs POSIX, micromamba, and pyenv with its virtualenv plug-in and the versions in
``interpreters.PYENV_SERIES``. The exit status is 1 if some kind could not be built.
The releases are those of ``tests/pins``, or with PYROOST_NEWEST=1 the newest, or with
PYROOST_OLDEST=1 the oldest that the manual promises.
"""

import argparse
import sys
from pathlib import Path

from tests.pins import OLDEST
from tests.zoo import condas, interpreters, projects, runners, venvs
from tests.zoo.builder import Zoo

RECIPES = {
    recipe.__name__.replace("_", "-"): recipe
    for recipe in (
        *(interpreters.system, interpreters.pyenv, interpreters.pyenv_virtualenv),
        *(venvs.venv, venvs.virtualenv, venvs.virtualenvwrapper),
        *(projects.poetry, projects.pipenv, projects.uv, projects.uv_central),
        *(runners.uv_tool, runners.uv_script, projects.pdm, projects.hatch),
        *(runners.pipx, runners.tox, runners.nox),
        *(condas.conda, condas.micromamba, condas.pypy, condas.free_threaded, condas.pixi),
        venvs.broken,
    )
    if not (OLDEST and recipe is projects.uv_central)  # which that uv does not have
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tests.zoo.make", description="Build a zoo of Python environments."
    )
    parser.add_argument("dest", type=Path, metavar="DEST")
    parser.add_argument("--only", metavar="KIND,...", help=", ".join(RECIPES))
    args = parser.parse_args()
    kinds = args.only.split(",") if args.only else list(RECIPES)
    if unknown := [kind for kind in kinds if kind not in RECIPES]:
        parser.error(f"unknown kind {unknown[0]!r}; choose from {', '.join(RECIPES)}")
    dest = args.dest.resolve()
    if any(dest.glob("*")) and not (dest / "tools/home").is_dir():
        parser.error(f"{dest} is not empty and is not a zoo")
    try:
        zoo = Zoo(dest, RECIPES)
    except OSError as error:
        parser.error(f"cannot make {dest}: {error.strerror}")
    unbuilt = [kind for kind in kinds if "skipped" in zoo.build(kind)]
    zoo.write_truth()
    if unbuilt:
        sys.exit(f"could not build: {', '.join(unbuilt)}")


if __name__ == "__main__":
    main()
