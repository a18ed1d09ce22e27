"""The editors' own client library drives the server."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.support.machine import SCRIPTS
from tests.support.needs import need, program
from tests.support.trees import link, script, venv


def test_vscode_jsonrpc_gets_through_a_whole_conversation(machine):
    node, editor = program("node"), machine.folder / "editor"
    editor.mkdir()
    for name in ("package.json", "editor.js"):
        shutil.copy(Path(__file__).with_name(name), editor)
    install = [program("npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund"]
    installed = subprocess.run(install, cwd=editor, capture_output=True, text=True)
    need(installed.returncode == 0, f"vscode-jsonrpc from npm: {installed.stderr}")

    healthy = [venv(machine.workspace / name / ".venv") for name in ("plain", "é 日本")]
    untrusted = script(machine.workspace / "python", ': > "$0.ran"')
    incomplete = venv(machine.workspace / ".venv", untrusted, None)
    hung = script(machine.folder / "hung/python", "exec /bin/sleep 600")
    finder = link(machine.folder / "python-env-tools/bin/pet", SCRIPTS / "pyroost-pet")
    done = subprocess.run(
        [node, editor / "editor.js", finder, machine.workspace, hung],
        env=machine.variables,
        capture_output=True,
        encoding="utf-8",
        timeout=60,
    )

    assert done.stderr == ""  # the extension logs every line of it as an error
    seen = json.loads(done.stdout)
    prefixes = sorted(record["prefix"] for record in machine.own(seen["environments"]))
    assert prefixes == sorted(map(str, [*healthy, incomplete]))
    assert seen["info"]["petVersion"] and seen["refresh"]["complete"]
    assert seen["resolves"] >= 1 and not (machine.workspace / "python.ran").exists()
    assert (seen["unknown"], seen["cancelled"]) == (-4, -32800)
    assert (seen["errors"], seen["status"]) == ([], 0)
