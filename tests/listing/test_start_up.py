"""A command starts without argparse, and with only part of Trio. Neither changes what it does."""

import hashlib
import subprocess
import sys
from random import Random

import pytest
import trio

from pyroost.actors.worker.lean_main import new_digest
from pyroost.cli import lean_trio, options
from pyroost.cli.main import build_parser, parse_plainly
from pyroost.cli.output import CommandError

ODD_WORDS = ["", "-", "--", "-1", "0", "3", "x", "a b", "~", "../a", "--nothing", "--depth=2"]


@pytest.mark.parametrize("command", ["list", "which"])
def test_a_plain_command_line_is_read_as_argparse_reads_it(command):
    parser, dice = build_parser([command]), Random(command)
    [commands] = [each for each in parser.arguments if each.dest == "command"]
    own = [each for each in commands.choices[command].arguments if each.dest != "help"]
    pieces = [[word] for word in ODD_WORDS]
    for argument in own:
        values = [[]] if argument.nargs == 0 else [[], *([v] for v in argument.choices or "3x-")]
        pieces += [[flag, *value] for flag in argument.option_strings for value in values]
    read_plainly = set()
    for _ in range(3000):
        words = [
            command,
            *(w for piece in dice.choices(pieces, k=dice.randrange(5)) for w in piece),
        ]
        if (plain := parse_plainly(words)) is not None:
            assert vars(plain) == vars(parser.parse_args(words)), words
            read_plainly.update(words)
    assert read_plainly >= {flag for argument in own for flag in argument.option_strings}


@pytest.mark.parametrize("words", ["list --json --paths", "list --depth -1", "which a b"])
def test_a_wrong_one_is_left_for_argparse_to_refuse(words):
    assert parse_plainly(words.split()) is None
    with pytest.raises(CommandError):
        build_parser(words.split()[:1]).parse_args(words.split())


@pytest.mark.parametrize(("words", "seconds"), [([], 120), (["--deadline", "10"], None)])
def test_measuring_has_its_own_time_unless_there_is_a_deadline(words, seconds):
    words = ["list", *words]
    for arguments in (parse_plainly(words), build_parser(["list"]).parse_args(words)):
        assert options.measuring_time(arguments) == seconds


def test_verbose_may_come_before_the_command():
    assert build_parser(["list"]).parse_args(["-v", "list"]).verbose is True


EVERY_NAME = """
import sys
from pyroost.cli import lean_trio

lean_trio.TRIED = ("",)
lean_trio.import_trio_leanly()
import trio
assert "attr.validators" not in sys.modules

def taken_early(module, names):
    look_up = module.__getattr__
    found = {name: look_up(name) for name in names}
    assert "trio._ssl" not in sys.modules and "trio._subprocess" not in sys.modules
    return found

def defined_in(parts):
    modules = [__import__(f"trio.{part}", fromlist=["*"]) for part in parts]
    return {
        name
        for module in modules
        for name, value in vars(module).items()
        if name[0] != "_" and getattr(value, "__module__", "").startswith(module.__name__)
    }

early = {
    trio: taken_early(trio, defined_in(lean_trio._PARTS)),
    trio.lowlevel: taken_early(trio.lowlevel, defined_in(["_core"])),
}
for module, found in early.items():
    for name in found:
        delattr(module, name)
assert trio.Path and trio.lowlevel.open_process and "trio._ssl" in sys.modules
public = [(vars(m)[n], early[m][n]) for m in early for n in early[m].keys() & vars(m).keys()]
assert len(public) > 60 and all(later is value for later, value in public)
import attrs, idna, outcome
assert outcome.Error(KeyError()).error
try:
    outcome.Error("no exception")
except TypeError as error:
    assert "must be <class 'BaseException'>" in str(error)
else:
    raise AssertionError("the validator let it pass")
assert attrs.validators.instance_of(int) and idna.encode("ü") == b"xn--tda"
assert trio.run(trio.to_thread.run_sync, int, "7") == 7
"""


def python(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_each_name_of_a_lean_trio_is_the_whole_ones():
    """If this passes with a new release of Trio, that can join ``TRIED``."""
    python(EVERY_NAME)


STAND_INS = """
import sys
from pyroost.supervision.processes.stand_ins import stand_ins

with stand_ins("sys", "colorsys", "textwrap", "this"):
    import colorsys, sys as loaded, this
    from textwrap import dedent
assert loaded is sys and dedent is sys.modules["textwrap"].dedent
assert "colorsys" not in sys.modules and "this" not in sys.modules
assert colorsys.rgb_to_hls is sys.modules["colorsys"].rgb_to_hls
"""


def test_a_stand_in_leads_to_the_real_module_and_is_seen_by_no_later_import():
    python(STAND_INS)


FUNCTIONS = """
import sys
from pyroost.supervision.processes.stand_ins import stand_ins

with stand_ins(functions_of=["colorsys", "calendar"], knowing={"this": {"answer": 42}}):
    import colorsys
    from calendar import SUNDAY
    from colorsys import rgb_to_hls
    from this import answer
assert (SUNDAY, answer) == (6, 42) and not {"colorsys", "this"} & sys.modules.keys()
assert (rgb_to_hls.__module__, rgb_to_hls.__qualname__) == ("colorsys", "rgb_to_hls")
assert rgb_to_hls(1, 0, b=0) == (0, 0.5, 1)
assert colorsys.rgb_to_hls is sys.modules["colorsys"].rgb_to_hls
"""


def test_a_function_imports_its_module_only_when_it_is_called():
    python(FUNCTIONS)


LEAN_SCOUT = """
import importlib, inspect, sys
at_first = set(sys.modules)  # an editable install imports some
from pyroost.actors.worker import lean_main
from pyroost.supervision.processes import fork_server, stand_ins

taken, look_up = [], stand_ins._FunctionsOf.__getattr__

def note(module, name):
    if sys.modules.get(module.__name__) is module and not name.startswith("__"):
        taken.append((module.__name__, name))
    return look_up(module, name)

stand_ins._FunctionsOf.__getattr__ = note
fork_server.serve = lambda work, prelude: None
lean_main.scout_and_serve_forks()
put_off = {*lean_main.SELDOM_USED, *lean_main.SELDOM_CALLED, "_hashlib"} - at_first
assert not put_off & sys.modules.keys(), put_off & sys.modules.keys()
for module in lean_main.SELDOM_CALLED:
    importlib.import_module(module)
assert len(taken) > 20
for module, name in taken:
    assert inspect.isfunction(getattr(sys.modules[module], name)), (module, name)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a scout")
def test_the_scout_starts_without_what_it_puts_off_and_takes_only_functions_from_that():
    python(LEAN_SCOUT)


@pytest.mark.parametrize("name", ["md5", "sha256", "sha1"])
def test_a_digest_without_openssl_is_hashlibs(name):
    ours = new_digest(name, b"/a/project", usedforsecurity=False)
    assert ours.digest() == hashlib.new(name, b"/a/project").digest()


def test_an_untried_release_is_imported_whole():
    python(
        "import sys; from pyroost.cli import lean_trio; lean_trio.TRIED = ();"
        "lean_trio.import_trio_leanly(); assert 'trio._ssl' in sys.modules;"
        "import trio; trio.run(trio.sleep, 0)"
    )


@pytest.mark.parametrize("command", ["list", "which"])
def test_a_command_needs_neither_argparse_nor_the_rest_of_trio(machine, command):
    words = [sys.executable, "-X", "importtime", *machine.command(command, "--json")]
    done = subprocess.run(
        words, cwd=machine.workspace, env=machine.variables, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "trio._core._run" in imported
    assert "argparse" not in imported
    is_lean = imported.isdisjoint({"ssl", "idna.core", "trio._subprocess", "ctypes.util"})
    assert is_lean == trio.__version__.startswith(lean_trio.TRIED)
