"""The schema, the manual, the unit and the example say what the code does."""

import configparser
import json
import subprocess
import sys
from pathlib import Path

import msgspec

from pyroost.cli.main import build_parser
from pyroost.daemon.protocol import Limits
from pyroost.daemon.schema import schema
from tests.support.trees import venv

ROOT = Path(__file__).parents[2]


def test_the_schema_is_current():
    stored = json.loads((ROOT / "docs/reference/protocol.schema.json").read_text())
    remedy = "run: python -m pyroost.daemon.schema > docs/reference/protocol.schema.json"
    assert stored == json.loads(json.dumps(schema())), remedy


def test_the_manual_names_every_method_notification_and_parameter():
    manual, current = (ROOT / "docs/reference/protocol.md").read_text(), schema()
    names = {*current["methods"], *current["notifications"]}
    for method in current["methods"].values():
        names.update(current["$defs"][method["params"]["$ref"].rpartition("/")[2]]["properties"])
    assert {name for name in names if f"`{name}`" not in manual} == set()


def test_the_manual_states_every_limit():
    manual = (ROOT / "docs/reference/protocol.md").read_text()
    for name, value in msgspec.structs.asdict(Limits()).items():
        assert f"| `{name}` | {value:,.0f} |" in manual


def test_the_unit_runs_the_daemon_in_the_foreground():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(ROOT / "contrib/pyroost.service")
    program, *words = unit["Service"]["ExecStart"].split()
    arguments = build_parser("daemon").parse_args(words)
    assert (Path(program).name, arguments.action, arguments.stdio) == ("pyroost", "run", False)


def test_the_socket_client_example(machine, run_daemon):
    def run_example():
        command = [sys.executable, "-S", ROOT / "examples/socket_client.py", machine.workspace]
        return subprocess.run(command, env=machine.variables, capture_output=True, text=True)

    prefix = venv(machine.workspace / ".venv")
    absent = run_example()
    assert absent.returncode == 1 and absent.stderr.startswith("cannot use the daemon")
    run_daemon()
    done = run_example()
    assert done.returncode == 0 and f"{prefix}/bin/python" in done.stdout
    assert "workspace: ok" in done.stderr
