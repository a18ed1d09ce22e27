"""Draw the README's picture from real output: ``python -m tests.manual.picture``.

The real tools make the environments in a scratch home, so uv, Poetry, Pipenv, virtualenv and
micromamba must be on PATH. The ``example-`` packages and their advisories are made up.
"""

import io
import os
import re
import subprocess
import tempfile
from pathlib import Path

from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from tests.auditing.support import advisory, write_database
from tests.manual.transcripts import Terminal
from tests.repairing.index import write_wheel
from tests.support.machine import SCRIPTS, Machine
from tests.support.trees import link, write

PICTURE = Path(__file__).parents[2] / "docs/pyroost.svg"
COLUMNS = 108
FURNISH = """
mkdir -p code/api code/blog code/shop code/demo
(cd code/api && uv init --bare && uv add example-http==2.1)
(cd code/blog && virtualenv .venv && .venv/bin/pip install example-http==2.0)
(cd code/shop && poetry init -n --python '>=3.9' && poetry env use /usr/bin/python3)
(cd code/demo && pipenv --python /usr/bin/python3 run pip install example-colors)
uv tool install example-lint
micromamba create -y -r ~/micromamba -n science -c conda-forge python=3.12
rm -r code/demo
"""
COMMANDS = ("list", "audit --db advisories.zip", "rm science", "undo --yes")
OF_THE_SYSTEM = re.compile(r"(^.*start-up-code.*\n(.*/usr/.*\n)+\n)+", re.MULTILINE)
"""Findings in the system's own Python, which differ by machine. They are shown as ``...``."""


def furnish(machine):
    """Fill the home with projects, a zip of advisories and pyroost's settings."""
    for name, version in ("http", "2.0"), ("http", "2.1"), ("colors", "1.4"), ("lint", "1.0"):
        write_wheel(machine.bin, f"example_{name}", version, {f"example_{name}.py": ""})
    write_database(
        machine.home / "advisories.zip",
        advisory("MAL-EXAMPLE-1", "example-colors", versions=["1.4"], summary="Steals keys"),
        advisory("EXAMPLE-2", "example-http", fixed="2.1", summary="Leaks a header on redirects"),
    )
    write(machine.home / ".config/pyroost/config.toml", 'roots = ["~/code"]')
    variables = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    variables |= {"HOME": str(machine.home), "PIP_NO_INDEX": "1", "UV_OFFLINE": "1"}
    variables |= dict.fromkeys(["PIP_FIND_LINKS", "UV_FIND_LINKS"], str(machine.bin))
    variables |= dict.fromkeys(["UV_PYTHON", "VIRTUALENV_PYTHON"], "/usr/bin/python3")
    variables.pop("VIRTUAL_ENV", None)
    subprocess.run(["bash", "-ec", FURNISH], cwd=machine.home, env=variables, check=True)


def draw(machine):
    link(machine.bin / "pyroost", SCRIPTS / "pyroost")
    in_colour = {"PATH": f"{machine.bin}:/usr/bin:/bin", "TERM": "xterm", "NO_COLOR": ""}
    terminal = Terminal(machine.variables | in_colour, COLUMNS)
    screen = Console(record=True, width=COLUMNS, file=io.StringIO())
    for command in (f"pyroost {each}" for each in COMMANDS):
        screen.print(Text.assemble(("\n$ ", "green"), (command, "bold")))
        shown = OF_THE_SYSTEM.sub("...\n", terminal.record(command))
        lines = Text.from_ansi(shown)
        lines.rstrip()
        screen.print(lines)
    # Without the web fonts, looking at the picture fetches nothing.
    head, _, rest = CONSOLE_SVG_FORMAT.partition("@font-face")
    form = head + rest[rest.index(".{unique_id}-matrix") :]
    return screen.export_svg(title="pyroost", theme=MONOKAI, code_format=form, unique_id="pyroost")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scratch = Machine(folder)
        furnish(scratch)
        PICTURE.write_text(draw(scratch), encoding="utf-8")
