"""The tutorial, typed into a terminal in an empty home."""

import pytest

from tests.manual.test_docs import text_of
from tests.manual.transcripts import Terminal, examples, pattern_of
from tests.repairing.index import write_wheel
from tests.support.machine import SCRIPTS
from tests.support.trees import REAL_PYTHON, link, script


@pytest.mark.slow
def test_each_command_shows_what_the_page_says(machine):
    write_wheel(machine.folder, "urllib3", "1.26.18", {"urllib3.py": ""})
    link(machine.bin / "pyroost", SCRIPTS / "pyroost")
    script(machine.bin / "python3", f'exec {REAL_PYTHON} "$@"')  # Debian's may lack venv
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(machine.folder)}
    terminal = Terminal(machine.variables | offline | {"PATH": f"{machine.bin}:/usr/bin:/bin"})
    steps = examples(text_of("docs/guides/tutorial.md"))
    assert len(steps) > 15
    for command, lines in steps:
        shown = terminal.type(command)
        assert pattern_of(lines).fullmatch(shown), f"$ {command}\n{shown}"
    assert not (machine.home / "playground").exists()


@pytest.mark.parametrize(
    ("shown", "matches"),
    [
        ("Name\nshop  3.13.0\n", True),
        ("Name\nother\n  shop 3.9\n", True),
        ("Name\nshop  none\n", False),
        ("Name\nshop  3.13.0\nwarning\n", False),
    ],
)
def test_only_numbers_and_left_out_lines_may_differ(shown, matches):
    assert bool(pattern_of(["Name", "...", "shop  3.11.2"]).fullmatch(shown)) == matches
