"""Asks a real tool which Python it runs in a layout, by having it run one.

The tools have no network, and a home in the layout. They need Linux, and the zoo.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tests.agreement.sketch import VERSIONS
from tests.support import trees
from tests.zoo.builder import OLD_PIPENV
from tests.zoo.interpreters import real_pyenv

WATCHED = re.compile(r"VIRTUAL_ENV|CONDA_PREFIX|CONDA_DEFAULT_ENV|APP_\w+")
"""The variables that are compared. A layout's own begin with ``APP_``."""

_MARK = "REPORT:"
_REPORT = f"""import os, sys
facts = [sys.executable, *map("=".join, os.environ.items())]
print("{_MARK}" + chr(0).join(facts).encode().hex())
"""
_OFFLINE = ("unshare", "--map-root-user", "--net")
_TIMEOUT = 600
# What the tools' own scripts call. The system's folders would bring the system's Python too.
_UTILITIES = "awk basename bash cat cut dirname env grep head ls readlink sed sh sort tr uname"
_QUIET = {
    "LANG": "C.UTF-8",
    "COLUMNS": "1000",
    "NO_COLOR": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "VIRTUALENV_NO_SEED": "1",
    "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
}


@dataclass(frozen=True)
class Answer:
    """What a tool did.

    runs     it ran the layout's Python at ``subject``
    makes    it made or remade an environment, or wanted to install a Python, at ``subject``
    refuses  it ran none, and ``subject`` is the end of what it said
    """

    outcome: str
    subject: str = ""
    variables: dict[str, str | None] = field(default_factory=dict)
    """The watched ones that it changed."""


@dataclass(frozen=True)
class Tool:
    name: str
    draw: Callable
    """Fills in a `Sketch`."""
    layouts: int
    """How many seeds are recorded, from 0."""
    command: tuple[str, ...]
    """Its arguments, up to the command that it is to run."""
    variables: dict[str, str] = field(default_factory=dict)
    """What only the judge sets. None of it may bear on the choice."""
    prints_script: bool = False
    """It runs nothing itself, but prints what a shell must do first."""
    would_install: Callable = lambda variables, errors: False
    """Whether, with a network, it would have installed a Python rather than do what it did."""
    preload: tuple[str, ...] = ()
    """For a tool that is slow to import: see `forking`."""
    reload: str = ""


class RealThings:
    """Supplies a `Tree` with Pythons that start, and with the real tools."""

    def __init__(self, zoo, scratch):
        self._zoo, self._scratch = Path(zoo), scratch
        self.utilities = scratch / "utilities"
        for name in _UTILITIES.split():
            trees.link(self.utilities / name, shutil.which(name, path=os.defpath))

    def executable(self, tool):
        if tool == "mise":
            return os.path.realpath(shutil.which("mise"))
        elsewhere = {"conda": "home/miniforge3/bin/conda", "pyenv": "home/.pyenv/libexec/pyenv"}
        # A layout holds no Pipenv whose version pyroost could read, so it goes by the older rules.
        elsewhere["pipenv"] = f"tools/bin/{OLD_PIPENV}"
        elsewhere["pipenv-2027"] = "tools/bin/pipenv"
        return str(self._zoo / elsewhere.get(tool, f"tools/bin/{tool}"))

    def program(self, tool, path):
        if tool == "mise":  # its shims are links to it, and it goes by the name that it is given
            trees.link(path, self.executable(tool))
        else:
            trees.script(path, f'exec {shlex.quote(self.executable(tool))} "$@"')

    def install(self, prefix, version):
        """A version that the zoo lacks is played by another, for tools that go by names alone."""
        real = version if version in VERSIONS else "3.12.1"
        source, name = real_pyenv() / "versions" / real, f"python{trees.series(real)}"
        shutil.copy(source / "bin" / name, trees.installation(prefix, version))
        shutil.rmtree(prefix / f"lib/python{trees.series(version)}")
        trees.link(prefix / "lib" / name, self._library(source / "lib" / name))

    def _library(self, original):
        """The standard library, already compiled, without the machine's packages."""
        folder = self._scratch / original.name
        if not folder.exists():
            (folder / "site-packages").mkdir(parents=True)
            for entry in original.iterdir():
                if entry.name != "site-packages":
                    (folder / entry.name).symlink_to(entry)
        return folder


class Judge:
    """Asks one tool. With ``fork``, a slow one is imported only once."""

    def __init__(self, tool, things, *, fork=False):
        self._tool, self._things = tool, things
        self._executable = things.executable(tool.name)
        self._server = self._start_server() if fork and tool.preload else None

    def close(self):
        if self._server:
            self._server.communicate(timeout=_TIMEOUT)

    def version(self):
        home = self._things.utilities.parent
        variables = {"HOME": str(home), "PATH": str(self._things.utilities), **_QUIET}
        output, _ = _run([self._executable, "--version"], home, variables)
        return re.search(r"\d+(\.\d+)+", output)[0]

    def ask(self, tree):
        tool, before = self._tool, _births(tree)
        own = {name: tree.expand(value) for name, value in tool.variables.items()}
        variables = _QUIET | {"TMPDIR": str(tree.top)} | own | tree.variables
        variables["PATH"] = os.pathsep.join([*tree.search_path, str(self._things.utilities)])
        report = ["python", "-S", str(trees.write(tree.top / "report", _REPORT))]
        words = [self._executable, *tool.command, *map(tree.expand, tree.layout.arguments)]
        run = self._fork if self._server else _run
        output, errors = run(words if tool.prints_script else words + report, tree.start, variables)
        if tool.prints_script and output.strip():
            shell = ["/bin/bash", "-c", f'{output}\nexec "$@"', "bash"]
            output, errors = _run(shell + report, tree.start, variables)

        executable, seen = None, {}
        if found := re.search(f"{_MARK}(\\w+)", output):
            executable, *pairs = bytes.fromhex(found[1]).decode().split("\0")
            seen = dict(pair.split("=", 1) for pair in pairs)
        if seen.get("VIRTUAL_ENV"):  # Poetry leaves it relative if its setting is
            seen["VIRTUAL_ENV"] = os.path.join(tree.start, seen["VIRTUAL_ENV"])
        if tool.would_install(seen, errors):
            return Answer("makes")
        if executable is None:
            return Answer("refuses", _gist(errors or output, tree))
        prefix = _prefix_of(os.path.join(tree.start, executable))
        if not prefix.startswith(f"{tree.top}/"):
            return Answer("runs", own_python(tool.name))
        if prefix not in before or before[prefix] != _births(tree)[prefix]:
            return Answer("makes", tree.prefixes.get(prefix, ""))
        return Answer("runs", tree.prefixes[prefix], _changed(tree, seen))

    def _start_server(self):
        tool = self._tool
        python = Path(self._executable).resolve().with_name("python")
        script = Path(__file__).with_name("forking.py")
        return subprocess.Popen(
            [*_OFFLINE, python, "-P", script, tool.reload, *tool.preload],
            env={"HOME": str(self._things.utilities.parent), "PATH": os.defpath, **_QUIET},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def _fork(self, words, folder, variables):
        print(json.dumps([words, str(folder), variables]), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())


def own_python(tool):
    """Where a layout puts the Python that the tool itself is installed with."""
    return f"@/opt/for-{tool}"


def _changed(tree, variables):
    """The watched variables that are no longer as the layout set them."""
    names = sorted(name for name in {*variables, *tree.variables} if WATCHED.fullmatch(name))
    return {
        name: variables.get(name) and tree.spell(variables[name])
        for name in names
        if variables.get(name) != tree.variables.get(name)
    }


def _run(words, folder, variables):
    done = subprocess.run(
        [shutil.which(_OFFLINE[0]), *_OFFLINE[1:], *words],
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=_TIMEOUT,
    )
    return done.stdout, done.stderr


def _prefix_of(executable):
    prefix = Path(executable).parent.parent
    if not (prefix / "pyvenv.cfg").exists():
        prefix = Path(executable).resolve().parent.parent
    return os.path.realpath(prefix)


def _births(tree):
    """What tells an environment from one that a tool has made in its place."""
    configs = {prefix: Path(prefix, "pyvenv.cfg") for prefix in tree.prefixes}
    return {prefix: path.exists() and path.read_text() for prefix, path in configs.items()}


def _gist(said, tree):
    """Enough to tell one refusal from another, without this machine's paths or any address."""
    lines = [line for line in tree.spell(said).splitlines() if line.strip()] or [""]
    line = next((each for each in lines if re.search("(?i)error", each)), lines[-1])
    return " ".join(re.sub(r"\S*/\S*", "…", line).split())[:70]
