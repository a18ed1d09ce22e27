"""The guards of ``rm`` know a folder under each of the paths at which it is mounted."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.trees import conda_environment, venv

pytestmark = pytest.mark.slow

MOUNTING = 'mount --bind first second; exec "$@"'


@pytest.mark.parametrize("guard", ["home", "own", "active", "needed"])
def test_a_guard_holds_under_the_other_path(tmp_path, guard):
    prefix = conda_environment(tmp_path / "first/env")
    for name in ("second", "home", "first/env/inner"):
        (tmp_path / name).mkdir()
    if guard == "needed":
        venv(tmp_path / "home/.venvs/child", prefix / "bin/python", "3.12.1")
    variables = {
        "home": {"HOME": str(prefix / "inner")},
        "own": {"PYROOST_STATE_DIR": str(prefix / "inner")},
        "active": {"CONDA_PREFIX": str(prefix)},
    }.get(guard, {})
    alone = ["unshare", "--map-root-user", "--mount", "sh", "-ec", MOUNTING, "sh"]
    words = ["rm", str(tmp_path / "second/env"), "--dry-run", "--json", "--deadline", "60"]
    done = subprocess.run(
        [*alone, sys.executable, "-m", "pyroost", *words],
        cwd=tmp_path,
        env={"HOME": str(tmp_path / "home"), "PATH": os.defpath, **variables},
        capture_output=True,
        text=True,
        check=False,
    )
    assert f'"code": "{guard}"' in json.dumps(json.loads(done.stdout)), done
