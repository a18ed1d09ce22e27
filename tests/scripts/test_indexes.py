"""Which settings count as another index, for an entry of the shared cache."""

import json

import pytest

from pyroost.locators.tools.uv.indexes import index_digest
from tests.scripts.support import entry_for, script_command, wheel, write_script
from tests.support import trees
from tests.support.inprocess import call, context_for
from tests.support.needs import program


@pytest.mark.parametrize(
    ("place", "template"),
    [
        ("PIP_INDEX_URL", "{}"),
        ("UV_INDEX", "own={}"),
        (".config/pip/pip.conf", "\ufeff[global]\r\nindex-url = {}\r\n"),
        (".pip/pip.conf", "[install]\nextra_index_url =\n  {}\n"),
        (".config/uv/uv.toml", '[[index]]\nurl = "{}"\n'),
        (".config/uv/uv.toml", '[pip]\nindex-url = "{}"\n'),
    ],
)
def test_the_address_counts_and_the_password_does_not(machine, place, template):
    def digest(url):
        if "/" in place:
            trees.write(machine.home / place, template.format(url).encode())
        variables = {} if "/" in place else {place: template.format(url)}
        return call(index_digest, context_for(machine.folder, variables=variables))

    first = digest("https://a.example/simple")
    assert digest("https://me:secret@a.example/simple") == first
    assert digest("https://b.example/simple") != first


def test_an_entry_with_no_digest_is_used_and_no_password_is_stored(machine, root):
    trees.link(machine.bin / "python3", trees.REAL_PYTHON)
    prefix = entry_for(root, trees.REAL_PYTHON, "roostling", version=trees.REAL_VERSION)
    script = write_script(machine.home / "a.py", "roostling", python=f"=={trees.REAL_VERSION}")
    variables = {"PIP_INDEX_URL": "file://me:hunter2@localhost/absent"}
    done = script_command(machine, "create", script, variables=variables)
    assert (done.stdout, done.stderr) == (f"{prefix}/bin/python\n", "")
    stored = [path for path in machine.folder.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"hunter2" in path.read_bytes()]


@pytest.mark.slow
@pytest.mark.parametrize("is_for_uv", [False, True])
def test_which_names_no_environment_that_a_run_would_fill_again(machine, is_for_uv):
    trees.link(machine.bin / "python3", trees.REAL_PYTHON)
    trees.link(machine.bin / "uv", program("uv"))
    script = write_script(machine.home / "a.py", "roostling", python=f"=={trees.REAL_VERSION}")
    if is_for_uv:
        script.write_text(
            script.read_text().replace("\n# ///", "\n# tool.uv.no-index = true\n# ///")
        )
    first, second = ({"UV_FIND_LINKS": machine.folder / name, "UV_OFFLINE": 1} for name in "ab")
    for variables in (first, second):
        wheel(variables["UV_FIND_LINKS"])

    def answer(variables):
        return json.loads(machine.run("which", "--json", script, variables=variables).stdout)

    python = script_command(machine, "create", script, variables=first).stdout.strip()
    assert answer(first)["environment"]["executable"] == python
    other = answer(second)
    assert (other["environment"], other["remedy"]) == (None, f"pyroost script create {script}")
    script_command(machine, "create", script, variables=second)
    assert answer(second)["environment"]["executable"] == python
