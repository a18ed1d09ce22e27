from pathlib import Path

import pytest

from tests.support.trees import venv, write


@pytest.fixture
def nest(machine, monkeypatch):
    """What the specimens find. This also lets workers import them, and ``hangs_at_import``."""
    site = machine.folder / "site"
    write(site / "specimens.py", Path(__file__).with_name("specimens.py").read_text())
    write(site / "hangs_at_import.py", "import time\ntime.sleep(120)\n")
    monkeypatch.syspath_prepend(site)
    return str(venv(machine.home / "nests/one"))
