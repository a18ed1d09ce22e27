"""A scratch machine on which the zoo's real tools make environments, for tests to break."""

import inspect
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.repairing.index import PROGRAM, write_wheel
from tests.support.machine import SCRIPTS
from tests.support.trees import link, write

PYPROJECT = """\
[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = ["hello==1"]
scripts = {app = "app:main"}

[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
BACKEND = f"""\
import base64, hashlib, zipfile
from pathlib import Path

{inspect.getsource(write_wheel)}

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    source = Path(__file__).resolve().parent / "src"
    return write_wheel(wheel_directory, "app", "1", {{"app.pth": f"{{source}}\\n"}}).name
"""
_SURVEY = """
import importlib.metadata, json, sys
packages = {each.name: each.version for each in importlib.metadata.distributions()}
print(json.dumps({"prefix": sys.prefix, "series": sys.version_info[:2], "packages": packages}))
"""


def contents(*folders, without=()):
    """Every path under these folders, with its mode and its bytes or its link's target."""
    found = {}
    for folder in folders:
        for path in folder.rglob("*"):
            if any(path.is_relative_to(each) for each in without):
                continue
            if path.is_symlink():
                found[path] = os.readlink(path)
            else:
                found[path] = path.stat().st_mode, path.is_file() and path.read_bytes()
    return found


def lasting_contents(prefix):
    """An environment's contents, less bytecode and what each installer words in its own way."""
    worded = ("RECORD", "INSTALLER", "REQUESTED", "hello", "plugin", "__pycache__")
    return {
        path: found
        for path, found in contents(prefix).items()
        if not (path.name in worded or path.suffix == ".pyc")
        and not (path.parent.name == "conda-meta" and path.suffix == ".json")
    }


def dangling(folder):
    return [path for path in folder.rglob("*") if path.is_symlink() and not path.exists()]


class Workshop:
    """``python`` is a base of the workshop's own, which may be deleted. ``project`` is ``app``."""

    def __init__(self, machine, zoo, index, caches):
        self.machine, self.zoo, self.index = machine, zoo, index
        self.home = machine.home
        self.python = self.install_python("first")
        self.project = machine.workspace / "app"
        write(self.project / "pyproject.toml", PYPROJECT)
        write(self.project / "backend.py", BACKEND)
        write(self.project / "src/app/__init__.py", PROGRAM.format(label="__file__"))
        link(machine.bin / "pyroost", SCRIPTS / "pyroost")
        for tool in (zoo.folder / "tools/bin").iterdir():
            link(machine.bin / tool.name, tool)
        machine.variables |= {
            "PATH": os.pathsep.join([str(machine.bin), str(self.home / ".local/bin"), os.defpath]),
            "PYROOST_STATE_DIR": str(machine.folder / "state"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "CONDA_PKGS_DIRS": str(caches / "conda"),
            "PIXI_CACHE_DIR": str(caches / "pixi"),
            "PDM_CHECK_UPDATE": "0",
            "PIP_INDEX_URL": index,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIPENV_PYPI_MIRROR": index,
            "POETRY_KEYRING_ENABLED": "0",
            "UV_DEFAULT_INDEX": index,
            "UV_PYTHON_DOWNLOADS": "never",
            "VIRTUALENV_NO_SEED": "1",
            "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
            "VIRTUALENV_OVERRIDE_APP_DATA": str(caches / "virtualenv"),
        }

    def install_python(self, name, series="3.12", folder=None):
        """An installation that pyroost finds. It borrows the library of the zoo's."""
        source = Path(self.zoo.environments[f"pyenv-{series}"]["prefix"])
        prefix = folder or self.home / ".pyenv/versions" / name
        for part in ("lib", "include"):
            link(prefix / part, source / part)
        for alias in ("python", "python3"):
            link(prefix / "bin" / alias, f"python{series}")
        return Path(shutil.copy(source / f"bin/python{series}", prefix / "bin"))

    def lose_python(self):
        shutil.rmtree(self.python.parents[1])

    def run(self, *command, cwd=None, **variables):
        """Run a real tool in the project, and return what it printed."""
        done = subprocess.run(
            list(map(str, command)),
            cwd=cwd or (self.project if self.project.exists() else self.home),
            env=self.machine.variables | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def says(self, *command):
        """Both outputs of a real tool, however it ends."""
        return self.run("sh", "-c", '"$@" 2>&1; true', "sh", *command)

    def survey(self, prefix):
        """What the environment's own Python says of its series and packages."""
        facts = json.loads(self.run(prefix / "bin/python", "-IB", "-c", _SURVEY, cwd=self.home))
        assert facts.pop("prefix") == str(prefix)
        return facts

    def assert_works(self, prefix, before):
        """It has the series and packages of ``before``, and its commands run in it."""
        assert self.survey(prefix) == before
        expected = {"hello": "hello==1", "plugin": "plugin==1"}
        expected["app"] = self.project / "src/app/__init__.py"
        for name in expected.keys() & before["packages"].keys():
            assert self.run(prefix / "bin" / name) == f"{expected[name]} {prefix}"
        if (prefix / "pyvenv.cfg").exists():
            activated = 'source "$0/bin/activate"; command -v python'
            assert self.run("bash", "-c", activated, prefix) == str(prefix / "bin/python")

    def change(self, *words, cwd=None, **variables):
        """Run one of pyroost's changing commands: its changes, and how it ended."""
        words = (*words, "--json", "--deadline=50")
        done = self.machine.run(*words, cwd=cwd or self.project, variables=variables, timeout=120)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)["changes"], done

    def apply(self, *words, **options):
        """Run one that must succeed."""
        [change], done = self.change(*words, "--yes", **options)
        assert (change["status"], done.returncode) == ("done", 0), change["reason"]
        return change

    def move_project(self, name, how=os.rename):
        former, self.project = self.project, self.project.with_name(name)
        how(former, self.project)
        return former

    def findings(self):
        """What ``doctor`` finds on this machine. A busy one has slow paths."""
        done = self.machine.run("doctor", "--json", "--deadline=50", self.machine.workspace)
        assert done.stdout, done.stderr
        findings = json.loads(done.stdout)["findings"]
        own = [each for each in findings if each["path"].startswith(str(self.machine.folder))]
        return [each for each in own if not each["code"].startswith("slow")]

    def finding(self, code, path):
        [finding] = [f for f in self.findings() if (f["code"], f["path"]) == (code, str(path))]
        return finding

    def remedy(self, code, path):
        return self.finding(code, path)["remedy"]

    def follow(self, remedy, cwd=None):
        """Paste the last command that it says to run into a shell, and answer yes."""
        command = re.findall("run `([^`]+)`", remedy)[-1]
        asks = re.match(r"pyroost (repair|restore|rm) |\S*(conda|mamba) install ", command)
        return self.run("bash", "-c", command + " --yes" * bool(asks), cwd=cwd or self.home)
