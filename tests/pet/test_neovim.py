"""The manual's recipe, in headless Neovim with each real language server."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual.test_docs import blocks
from tests.support.machine import SCRIPTS
from tests.support.needs import need, program
from tests.support.trees import link, write

pytestmark = pytest.mark.slow


def environment_with_marker(prefix):
    """Returns a module that only this environment has. No server would guess at its place."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    (site_packages,) = prefix.glob("lib/*/site-packages")
    return str(write(site_packages / "marker.py", "value = 1\n"))


def project(folder, choice, source):
    write(folder / "pyproject.toml", '[project]\nname = "app"\nversion = "1"\n')
    write(folder / ".venv", f"{choice}\n")
    write(folder / source, "import marker\n")
    return folder


@pytest.mark.parametrize("server", ["ty", "pyright"])
def test_each_buffer_gets_the_interpreter_that_which_names(machine, server):
    need((SCRIPTS / "ty").exists(), "ty, from the test group")
    for path in (
        SCRIPTS / "pyroost",
        SCRIPTS / "ty",
        *map(program, ("node", "pyright-langserver")),
    ):
        link(machine.bin / Path(path).name, path)
    top = machine.folder / "it's $(here) é"
    app = project(top / "app", "envs/a", "src/app.py")
    project(top / "other", top / "far", "main.py")
    project(top / "unmade", "envs/none", "main.py")
    a, b, far = map(environment_with_marker, (app / "envs/a", app / "envs/b", top / "far"))
    (recipe,) = blocks("docs/reference/editors.md", "lua")
    init = write(machine.home / "init.lua", recipe.replace('"ty"', f'"{server}"', 1))

    driver = Path(__file__).with_name("neovim.lua")
    command = [program("nvim"), "--headless", "-n", "-u", init, "-S", driver]
    options = {"cwd": app / "src", "env": machine.variables, "stdin": subprocess.DEVNULL}
    done = subprocess.run(command, capture_output=True, timeout=170, **options)

    answer = json.loads(done.stdout)
    assert "fault" not in answer, (answer, done.stderr)
    seen = answer["seen"]
    assert [seen[each]["import"] for each in ("app", "new", "other", "changed")] == [a, a, far, b]
    assert seen["app"]["client"] == seen["new"]["client"] != seen["other"]["client"]
    assert seen["attached"] == 1
    (warning,) = answer["told"]
    assert "envs/none" in warning
