"""For tests of the tools that manage projects: what pyroost says, and what the real tool says."""

import base64
import hashlib
import os
import subprocess
import zipfile

from pyroost.locators.search.registry import LOCATORS
from tests.support.inprocess import by_prefix, call, context_for, found, identified
from tests.support.trees import write

PYPROJECT = '[project]\nname = "My_Project"\nversion = "1"\nrequires-python = ">=3.8"\n'


def short_hash(path, algorithm="sha256"):
    digest = hashlib.new(algorithm, os.fsencode(path)).digest()
    return base64.urlsafe_b64encode(digest).decode()[:8]


def saved_on_windows(text):
    return b"\xef\xbb\xbf" + ("# a comment\n\n" + text + "\n").replace("\n", "\r\n").encode()


def summary(record):
    return record.kind, record.name, record.project


def listed(context, manager):
    """The kind, name and project of all that one manager and the walk find, by prefix."""
    records = by_prefix(found(context, [manager, "workspace"]))
    for prefix, record in records.items():
        assert identified(prefix, context).kind == record.kind
    return {prefix: summary(record) for prefix, record in records.items()}


def preference(tool, project, context):
    [locator] = [each for each in LOCATORS if each.manager == tool and each.choice.prefer][:1]
    return call(locator.choice.prefer, str(project), context)


def wheel(folder):
    """A package with one command, so that installing needs no index."""
    path = folder / "hello-1-py3-none-any.whl"
    files = {
        "hello.py": "def main(): pass\n",
        "hello-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: hello\nVersion: 1\n",
        "hello-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "hello-1.dist-info/entry_points.txt": "[console_scripts]\nhello = hello:main\n",
    }
    files["hello-1.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return str(path)


class Scratch:
    """A project and an empty home, in which the zoo's real tools can run."""

    def __init__(self, zoo, folder, pyproject=PYPROJECT, **variables):
        self.folder = folder
        self.project = write(folder / "My_own app/pyproject.toml", pyproject).parent
        self.variables = {name: str(value) for name, value in variables.items()}
        python = zoo.environments["pyenv-3.12"]["executable"]
        self.path = [os.path.dirname(python), os.path.dirname(zoo.tool("uv")), "/usr/bin", "/bin"]
        (folder / "home").mkdir(exist_ok=True)

    @property
    def context(self):
        return context_for(
            self.folder, workspaces=[self.project], path=self.path, variables=self.variables
        )

    def run(self, *command, cwd=None):
        variables = {
            "HOME": str(self.folder / "home"),
            "PATH": os.pathsep.join(self.path),
            "LANG": "C.UTF-8",
            "COLUMNS": "1000",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PDM_CHECK_UPDATE": "0",
            "UV_OFFLINE": "1",
            "VIRTUALENV_NO_SEED": "1",
            "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
            **self.variables,
        }
        result = subprocess.run(
            command, cwd=cwd or self.project, env=variables, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()
