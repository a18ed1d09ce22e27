"""The manual's examples run, its links lead somewhere, and it leaves no option out."""

import argparse
import importlib
import inspect
import re
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import msgspec
import pytest

import pyroost
from pyroost.actors.worker.setup import Settings
from pyroost.cli.main import COMMANDS, build_parser
from pyroost.locators.search.registry import new_reader
from pyroost.pet import main as drop_in
from pyroost.testing import check_manager
from tests.manual import signatures
from tests.support.trees import installation, venv, write

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "bench/README.md", *sorted(ROOT.glob("docs/*/*.md"))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.slow
@pytest.mark.parametrize(
    "example", blocks("docs/reference/api.md", "python"), ids=lambda text: str(len(text))
)
def test_api_example_runs(machine, example):
    venv(machine.workspace / ".venv")
    options = {"cwd": machine.workspace, "env": machine.variables, "timeout": 60}
    done = subprocess.run([sys.executable, "-c", example], capture_output=True, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout


FRAGMENTS = {
    f"{page}-{number}": fragment
    for page in ("changing", "choosing", "embedding", "inventory", "scripts")
    for number, fragment in enumerate(blocks(f"docs/reference/{page}.md", "python"))
    if "await" in fragment
}
AROUND_A_FRAGMENT = """
import asyncio, pathlib, trio, pyroost

project = pathlib.Path.cwd()

async def fragment(roost=None):
{body}

async def with_a_roost():
    async with pyroost.open_roost([project]) as roost:
        await fragment(roost)

{start}
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", FRAGMENTS)
def test_fragment_runs(machine, name):
    fragment = FRAGMENTS[name]
    venv(machine.workspace / ".venv")
    write(machine.workspace / "src/app.py")
    write(machine.workspace / "report.py", blocks("docs/reference/scripts.md", "python")[0])
    in_asyncio = "asyncio" in fragment or ".aio" in fragment
    start = "asyncio.run(fragment())" if in_asyncio else "trio.run(with_a_roost)"
    program = AROUND_A_FRAGMENT.format(body=textwrap.indent(fragment, "    "), start=start)
    options = {"cwd": machine.workspace, "env": machine.variables, "timeout": 60}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, **options)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_sample_manager_is_compliant(machine, monkeypatch):
    write(machine.folder / "pyroost_nix.py", blocks("docs/reference/managers.md", "python")[0])
    monkeypatch.syspath_prepend(machine.folder)
    installation(machine.home / ".nix-profile")
    namespace = {}
    exec(blocks("docs/reference/managers.md", "python")[-1], namespace)
    namespace["test_nix"](machine.home)


def test_the_sample_claim_and_prefer_are_compliant(machine, monkeypatch):
    sample = blocks("docs/reference/managers.md", "python")[1]
    write(machine.folder / "pyroost_nest.py", "import os, pyroost\n" + sample)
    monkeypatch.syspath_prepend(machine.folder)
    write(machine.workspace / "Nestfile")
    write(venv(machine.workspace / ".nest") / "nest.txt")
    context = pyroost.Context(home=str(machine.home), workspaces=(str(machine.workspace),))
    assert [each.kind for each in check_manager("pyroost_nest:Nest", context)] == ["nest"]


def test_the_sample_report_is_a_whole_report():
    (sample,) = blocks("docs/reference/commands.md", "json")
    report = msgspec.json.decode(sample, type=pyroost.Report)
    assert msgspec.json.decode(msgspec.json.encode(report)) == msgspec.json.decode(sample)


def test_the_sample_settings_are_valid_and_show_every_key():
    (sample,) = map(tomllib.loads, blocks("docs/reference/commands.md", "toml"))
    msgspec.convert(sample, Settings)
    assert set(sample) == set(Settings.__struct_fields__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text_of(page)):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target


def test_the_readme_lists_every_page():
    assert [
        page.name for page in ROOT.glob("docs/*/*.md") if page.name not in text_of("README.md")
    ] == []


def words_set_as_code():
    """Whole words from the manual's code, so that ``--no`` is not found in ``--no-run``."""
    code = re.findall(r"```.*?```|`[^`]+`", "".join(map(text_of, PAGES)), re.DOTALL)
    return set(re.findall(r"[\w-]+", " ".join(code)))


def command_lines():
    return [build_parser(*COMMANDS), drop_in.build_parser()]


def parsers_under(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                yield from parsers_under(subparser)


def test_every_option_is_in_the_manual():
    parsers = [parser for root in command_lines() for parser in parsers_under(root)]
    assert {"pyroost script prune", "pyroost daemon run"} <= {parser.prog for parser in parsers}
    documented = words_set_as_code()
    missing = [
        (parser.prog, action.option_strings)
        for parser in parsers
        for action in parser._actions
        if action.option_strings and action.help != argparse.SUPPRESS
        if documented.isdisjoint(action.option_strings)
    ]
    assert missing == []


def test_the_signatures_are_those_of_every_public_name():
    assert text_of(signatures.PAGE) == signatures.page(), "run python -m tests.manual.signatures"


def test_type_checkers_see_every_public_name_and_no_other():
    imported = re.findall(
        r"^    from (\S+) import (\w+) as \2$", text_of("pyroost/__init__.py"), re.MULTILINE
    )
    assert sorted(name for _, name in imported) == sorted([*pyroost.__all__, "aio"])
    for module, name in imported:
        assert getattr(pyroost, name) is getattr(importlib.import_module(module), name)


def test_every_option_that_the_manual_shows_is_accepted():
    accepted = {}
    for root in command_lines():
        for parser in parsers_under(root):
            command = " ".join(parser.prog.split()[:2])
            accepted.setdefault(command, set()).update(parser._option_string_actions)
    shown = re.findall(
        r"(?:`|^|\$ )(pyroost(?:-pet)? [a-z]+)( [^`\n|#]*)",
        "".join(map(text_of, PAGES)),
        re.MULTILINE,
    )
    options = {
        (command, option)
        for command, rest in shown
        if command in accepted
        for option in re.findall(r"(?<=[ \[])--[\w-]+", rest.partition(" -- ")[0])
    }
    assert len(options) > 30
    assert [each for each in sorted(options) if each[1] not in accepted[each[0]]] == []


def test_a_plug_in_can_call_the_disk_as_the_manual_says():
    """The page of signatures leaves the reader out, since most of it is private."""
    table = "".join(
        re.findall(r"^\| `context\.disk\..*", text_of("docs/reference/managers.md"), re.MULTILINE)
    )
    calls = re.findall(r"`context\.disk\.(\w+)\((\w*)\)`", table)
    assert len(calls) >= 7
    reader = new_reader()
    for name, argument in calls:
        inspect.signature(getattr(reader, name)).bind(*argument.split())
