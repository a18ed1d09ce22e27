#!/usr/bin/env python3
"""Run pyroost from this checkout, or check it. Whatever that needs is installed in .dev/.

  python3 dev.py run list [ARGUMENT...]    any pyroost command
  python3 dev.py test [ARGUMENT...]        the quick tests; with `-m slow`, all the others
  python3 dev.py lowest [ARGUMENT...]      the same, on the lowest releases that pyroost allows
  python3 dev.py lint                      style, types and layers
  python3 dev.py bench [ARGUMENT...]       the benchmarks
  python3 dev.py agree [ARGUMENT...]       `which` and `run` beside the real tools
  python3 dev.py tools newest|oldest [SEEDS]  build a zoo of those releases, and judge by it
  python3 dev.py windows [ARGUMENT...]     the commands on Windows CPython, under Wine 10
  python3 dev.py pin                       move tests/pins/ on to the newest releases

It installs the releases in tests/pins/, or with PYROOST_NEWEST=1 the newest.
Deleting .dev/ is always safe.
"""

import glob
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
DEV = ROOT / ".dev"
PINS = ROOT / "tests/pins/pypi.txt"
NODE_PINS = ROOT / "tests/pins/npm.json"
NPX = (shutil.which("npx"), "--no", "--")
LINT_RULES = ("--deny=correctness", "--deny=suspicious", "--deny=perf")
LAYERS = ("actors", "locators", "supervision")
PLATFORMS = ("linux", "darwin", "win32")
ON_THE_ZOO = ("tests/listing/test_zoo.py", "tests/repairing/test_drift.py")
QUICK = ("-m", "not slow", "--numprocesses=auto", "--dist=loadfile")


class SetupError(Exception):
    """Its message tells the user what to do."""


class Environment:
    """A virtual environment in .dev/ that remembers what has been installed in it."""

    def __init__(self, name):
        self.folder = DEV / name
        self.programs = self.folder / ("Scripts" if os.name == "nt" else "bin")
        self.python = str(self.programs / ("python.exe" if os.name == "nt" else "python"))
        # It holds absolute paths, so it does not survive a move of the checkout.
        origin = [str(ROOT), sys.base_prefix, sys.version, is_pinned() and PINS.read_bytes()]
        if not (self._has("origin", origin) and os.path.exists(self.python)):
            say(f"setting up {self.folder}")
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir(parents=True)
            quietly(sys.executable, "-m", "venv", "--without-pip", self.folder)
            self._record("origin", origin)

    def program(self, name):
        return str(self.programs / name)

    def need_checkout(self):
        """Install this checkout, editable, with what it needs at run time."""
        self._need("pyroost", read_pyproject(), "--editable", ROOT)
        return self

    def need_group(self, group):
        requirements = read_pyproject()["dependency-groups"][group]
        self._need(f"the {group} tools", requirements, *requirements)
        return self

    def need_lowest(self):
        """Take each dependency back to its lower bound, whatever the pins and the tools ask."""
        self._need("the lowest releases", read_pyproject(), *lower_bounds(), pinned=False)
        return self

    def install(self, *arguments, pinned=True):
        quietly(*self._installer(), *arguments, pinned=pinned)

    def _need(self, what, wanted, *arguments, pinned=True):
        if not self._has(what, wanted):
            say(f"installing {what}")
            self.install(*arguments, pinned=pinned)
            self._record(what, wanted)

    def _installer(self):
        """Debian's python3 comes without ensurepip, so any other installer at hand will do."""
        own_pip = [self.python, "-I", "-m", "pip"]
        if succeeds(*own_pip, "--version") or succeeds(self.python, "-I", "-m", "ensurepip"):
            return [*own_pip, "install"]
        pips = [[sys.executable, "-m", "pip"], ["pip3"], ["pip"]]
        wheels = glob.glob("/usr/share/python-wheels/pip-*.whl")
        for pip in pips + [[sys.executable, wheel + "/pip"] for wheel in wheels]:
            if succeeds(*pip, "--python", self.python, "--version"):
                return [*pip, "--python", self.python, "install"]
        if shutil.which("uv"):
            return ["uv", "pip", "install", "--python", self.python]
        raise SetupError(
            f"{sys.executable} has no ensurepip, and neither pip nor uv is installed. "
            f"On Debian or Ubuntu, run: sudo apt install python3.{sys.version_info[1]}-venv"
        )

    def _stamp(self, what):
        return self.folder / (what.replace(" ", "-") + ".stamp")

    def _has(self, what, wanted):
        return self._stamp(what).is_file() and self._stamp(what).read_text() == ascii(wanted)

    def _record(self, what, wanted):
        self._stamp(what).write_text(ascii(wanted))


def read_pyproject():
    import tomllib  # here, so that an old Python gets as far as being told so

    try:
        return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise SetupError(f"cannot read pyproject.toml: {error}") from None


def lower_bounds():
    """Each dependency as ``name==bound``, those of the extras and of other systems too."""
    project = read_pyproject()["project"]
    for requirements in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in requirements:
            if not (match := re.match(r"([\w.-]+)>=([\w.]+)", requirement)):
                raise SetupError(f"pyproject.toml gives no lower bound in {requirement!r}")
            yield "==".join(match.groups())


def is_pinned():
    return not os.environ.get("PYROOST_NEWEST")


def constraints():
    """The variables that hold pip and uv to the pins. A URL, since they split these at spaces."""
    names = ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_CONSTRAINT", "UV_BUILD_CONSTRAINT")
    return dict.fromkeys(names, PINS.as_uri()) if is_pinned() else {}


def say(message):
    print(f"dev.py: {message}", file=sys.stderr, flush=True)


def succeeds(*command):
    try:
        quietly(*command)
    except (OSError, SetupError):
        return False
    return True


def quietly(*command, pinned=True):
    """Run a set-up step. Its output is shown only if it fails."""
    command = list(map(str, command))
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        cwd=DEV,
        env={**variables, **(constraints() if pinned else {}), "PIP_USER": "0"},
    )
    if done.returncode:
        raise SetupError(f"`{' '.join(command)}` failed:\n{(done.stdout + done.stderr).strip()}")


def become(*command):
    """Hand this process over, so that signals and the exit status are the command's own."""
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


def run(arguments):
    become(Environment("venv").need_checkout().program("pyroost"), *arguments)


def test(arguments):
    run_tests(for_tests("venv"), arguments)


def lowest(arguments):
    run_tests(for_tests("lowest").need_lowest(), arguments)


def for_tests(name):
    return Environment(name).need_checkout().need_group("test").need_group("bench")


def run_tests(environment, arguments):
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(environment.programs)])
    os.chdir(ROOT)
    become(environment.python, "-m", "pytest", *QUICK, *arguments)


def bench(arguments):
    environment = Environment("venv").need_checkout().need_group("bench")
    os.chdir(ROOT)
    become(environment.python, "-m", "bench", *arguments)


def agree(arguments):
    environment = Environment("venv").need_checkout().need_group("test")
    os.chdir(ROOT)
    become(environment.python, "-m", "tests.agreement", *arguments)


def tools(arguments):
    if not arguments or arguments[0] not in ("newest", "oldest") or len(arguments) > 2:
        raise SetupError("tools takes `newest` or `oldest`, and then perhaps seeds, such as 0-19")
    age, seeds = (*arguments, "0-19")[:2]
    environment = for_tests("venv")
    zoo = os.environ.get("PYROOST_ZOO")
    # Not in the checkout, whose own pyproject.toml the tools would find above their projects.
    with tempfile.TemporaryDirectory(prefix="pyroost-zoo-") as scratch:
        variables = {f"PYROOST_{age.upper()}": "1", "PYROOST_ZOO": zoo or scratch}
        variables = os.environ | variables | {"PYROOST_DRIFT_SEEDS": "1"}
        steps = {
            "the zoo": ["tests.zoo.make", zoo or scratch],
            "the tests on the zoo": ["pytest", "-m", "zoo", *ON_THE_ZOO],
            "the agreement": ["tests.agreement", "live", "--verbose", "--seeds", seeds],
        }
        failed = []
        for name, words in steps.items():
            say(name)
            if subprocess.call([environment.python, "-m", *words], cwd=ROOT, env=variables):
                failed.append(name)
    if failed:
        sys.exit(f"dev.py: failed: {', '.join(failed)}")


def windows(arguments):
    environment = Environment("venv").need_checkout().need_group("test")
    os.chdir(ROOT)
    become(environment.python, "-m", "tests.windows", *arguments)


def pin(arguments):
    environment = Environment("venv").need_checkout().need_group("test")
    os.chdir(ROOT)
    become(environment.python, "-m", "tests.pins", *arguments)


def lint(arguments):
    if arguments:
        raise SetupError("lint takes no arguments")
    tools = Environment("venv").need_checkout().need_group("lint")
    stubs = with_trio_typing()
    # A copy, or mypy would follow tests/ up to the checkout and pass over the installed package.
    user_code = stubs.folder / "program"
    shutil.rmtree(user_code, ignore_errors=True)
    shutil.copytree(ROOT / "tests/typing", user_code)
    staged, extension = staged_copy(), staged_extension()
    checks = {
        "ruff check": ([tools.program("ruff"), "check"], ROOT),
        "ruff format": ([tools.program("ruff"), "format", "--check"], ROOT),
        **{f"mypy for {name}": (mypy_for(name, tools), staged) for name in PLATFORMS},
        "import-linter": ([tools.program("lint-imports"), "--no-cache", "--no-logo"], staged),
        "tsc": ([*NPX, "tsc", "--project", "vscode"], extension),
        "oxlint": ([*NPX, "oxlint", *LINT_RULES, ROOT / "pyroost/vscode"], extension),
        "trio-typing": (
            [stubs.program("mypy"), "--config-file=", "--strict", "program"],
            stubs.folder,
        ),
    }
    failed = []
    for name, (command, folder) in checks.items():
        say(name)
        if subprocess.call(command, cwd=folder):
            failed.append(name)
    if failed:
        sys.exit(f"dev.py: failed: {', '.join(failed)}")


def mypy_for(platform, tools):
    """A cache for each, since mypy discards one that was made for another platform."""
    cache = ROOT / ".mypy_cache" / platform
    return [tools.program("mypy"), "--platform", platform, "--cache-dir", cache]


def staged_copy():
    """The package as it is installed. In a clone without symbolic links, it is nowhere else."""
    staged = DEV / "staged"
    shutil.rmtree(staged, ignore_errors=True)
    without_links = shutil.ignore_patterns("__pycache__", *LAYERS)
    shutil.copytree(ROOT / "pyroost", staged / "pyroost", ignore=without_links)
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, staged / "pyroost" / layer, ignore=without_links)
    for settings in ("pyproject.toml", ".importlinter"):
        shutil.copy(ROOT / settings, staged)
    return staged


def staged_extension():
    """A folder with a copy of the VS Code extension, and the tools and typings that check it."""
    folder = DEV / "node"
    if not shutil.which("npm"):
        raise SetupError("checking the VS Code extension takes Node and npm")
    shutil.rmtree(folder / "vscode", ignore_errors=True)
    shutil.copytree(ROOT / "pyroost/vscode", folder / "vscode")
    shutil.copy(NODE_PINS, folder / "package.json")
    options = ("--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
    quietly(shutil.which("npm"), "install", "--prefix", folder, *options)
    return folder


def with_trio_typing():
    """A user's environment: trio-typing's stubs, and a regular install of pyroost."""
    stubs = Environment("stubs").need_group("stubs")
    leftovers = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "node_modules")
    # From a copy, because setuptools keeps deleted modules in build/ and would ship them.
    with tempfile.TemporaryDirectory() as scratch:
        stubs.install(shutil.copytree(ROOT, Path(scratch, "source"), True, leftovers))
    return stubs


def main(name=None, *arguments):
    functions = (run, test, lowest, lint, bench, agree, tools, windows, pin)
    commands = {each.__name__: each for each in functions}
    if name in ("-h", "--help"):
        print(__doc__)
        return 0
    if name not in commands:
        say(f"the first argument must be one of {', '.join(commands)} (see --help)")
        return 2
    if sys.version_info < (3, 11):  # noqa: UP036
        say(f"pyroost needs Python 3.11 or later, and this is {sys.version.split()[0]}")
        return 1
    try:
        return commands[name](arguments)
    except (SetupError, OSError) as error:
        say(error)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
