"""``rm`` of what belongs to a tool's own lists and links. Then the real tool has its say.

``tests/repairing/test_every_kind.py`` removes each kind that can also be repaired.
"""

import json

import pytest

from tests.changing.support import snapshot
from tests.repairing import kinds
from tests.repairing.workshop import dangling
from tests.support.machine import SCRIPTS
from tests.support.trees import link, write

pytestmark = [pytest.mark.zoo, pytest.mark.slow]


def remove(shop, prefix, *options):
    """Returns the receipt. The dry run before it must change nothing, and show the same steps."""
    before = snapshot(shop.home), snapshot(shop.project)
    planned, done = [], []
    for option, changes in (("--dry-run", planned), ("--yes", done)):
        assert (snapshot(shop.home), snapshot(shop.project)) == before
        changes += json.loads(shop.run("pyroost", "rm", prefix, "--json", option, *options))[
            "changes"
        ]
    assert [each["status"] for each in (*planned, *done)] == ["planned", "done"]
    assert planned[0]["steps"] == done[0]["steps"]
    assert not prefix.exists() and not list(prefix.parent.glob(".pyroost-*"))
    receipt = max((shop.machine.folder / "state/receipts").iterdir())
    return json.loads(receipt.read_text())


def test_a_pyenv_environment_and_then_its_python(shop, zoo):
    root, real = shop.home / ".pyenv", zoo.folder / "home/.pyenv"
    for part in ("libexec", "pyenv.d", "plugins"):
        link(root / part, real / part)
    link(shop.machine.bin / "pyenv", root / "libexec/pyenv")
    shop.run("pyenv", "virtualenv", "--without-pip", "first", "work")
    prefix, _ = kinds.fill(shop, root / "versions/first/envs/work")
    shop.run("pyenv", "rehash")
    assert (root / "shims/hello").exists()
    refused = shop.machine.run("rm", "--yes", "--force", root / "versions/first")
    assert refused.returncode == 1 and "holds other environments" in refused.stdout
    receipt = remove(shop, prefix)
    assert receipt["links"] == {str(root / "versions/work"): str(prefix)}
    assert shop.run("pyenv", "versions", "--bare") == "first"
    assert not (root / "shims/hello").exists()
    remove(shop, root / "versions/first")
    assert shop.run("pyenv", "versions", "--bare") == ""
    for _ in range(2):
        shop.apply("undo")
    assert shop.run("pyenv", "versions", "--bare").split() == ["first", "first/envs/work", "work"]
    assert shop.run(root / "shims/hello", PYENV_VERSION="work") == f"hello==1 {prefix}"


def test_a_python_of_uvs(shop):
    folder = shop.home / ".local/share/uv/python"
    python = shop.install_python("", folder=folder / "cpython-3.12.1-linux-x86_64-gnu")
    series = link(folder / "cpython-3.12-linux-x86_64-gnu", python.parents[1])
    link(shop.home / ".local/bin/python3.12", series / "bin/python3.12")
    listing = ("uv", "python", "list", "--only-installed", "--managed-python")
    assert "3.12.1" in shop.run(*listing)
    remove(shop, python.parents[1])
    assert shop.run(*listing) == "" and dangling(shop.home) == []


def test_a_conda_environment_leaves_the_list_that_its_tool_keeps(shop):
    gone, kept = shop.project / "env", shop.project / "env-kept"
    register = write(shop.home / ".conda/environments.txt")
    for prefix in (gone, kept):
        shop.run("micromamba", "create", "--yes", "--offline", "--prefix", prefix)
    assert remove(shop, gone)["registered_in"] == [str(register)]
    assert register.read_text().split() == [str(kept)]
    assert str(kept) in json.loads(shop.run("micromamba", "env", "list", "--json"))["envs"]


def test_a_global_tool_of_pixis(shop, channel):
    shop.run("pixi", "global", "install", "--channel", channel, "hello", "--with", "python")
    launcher = shop.home / ".pixi/bin/hello"
    assert launcher.exists()
    remove(shop, shop.home / ".pixi/envs/hello")
    assert not launcher.exists()
    shop.apply("restore", "hello")
    assert shop.run(launcher).startswith("hello==2")


def test_jupyter_loses_its_kernel_and_gets_it_back(shop):
    def kernels():
        listing = shop.run(SCRIPTS / "jupyter-kernelspec", "list", "--json")
        return json.loads(listing)["kernelspecs"].get("app")

    prefix, _ = kinds.venv(shop)
    spec = {"argv": [str(prefix / "bin/python"), "-m", "ipykernel"], "display_name": "The app"}
    folder = write(shop.home / "app/kernel.json", json.dumps(spec)).parent
    shop.run(SCRIPTS / "jupyter-kernelspec", "install", "--user", folder)
    before = kernels()
    assert before["spec"]["argv"] == spec["argv"]
    shop.apply("rm", prefix)
    assert kernels() is None
    shop.apply("restore", prefix)
    assert kernels() == before
