"""virtualenv writes what is not ASCII in a path as a call to printf."""

from tests.support import trees
from tests.support.inprocess import context_for, identified

E_ACUTE = r"""$(unset -f printf 2>/dev/null || :; \printf '%b' '\0303\0251')"""


def test_an_escaped_path_counts_as_moved_only_once_it_has_moved(tmp_path):
    prefix = trees.venv(tmp_path / "café/env")
    trees.write(prefix / "bin/activate", f"VIRTUAL_ENV='{tmp_path}/caf'\"{E_ACUTE}\"/env\n")
    assert identified(prefix, context_for(tmp_path)).problem is None
    moved = prefix.rename(tmp_path / "env")
    assert f"made at {prefix}," in identified(moved, context_for(tmp_path)).problem.message
