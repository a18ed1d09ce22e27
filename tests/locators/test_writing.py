import resource

import pytest

from pyroost.locators.disk.syscalls import replace_file
from tests.support.trees import REAL_PYTHON, link, script, write


def test_a_link_is_replaced_and_its_target_is_left_alone(tmp_path):
    target = write(tmp_path / "target", "old")
    file = link(tmp_path / "file", target)
    replace_file(str(file), b"new", mode=0o600, durable=True)
    assert (file.read_text(), target.read_text()) == ("new", "old")
    assert file.lstat().st_mode & 0o777 == 0o600


def test_a_failed_replacement_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        replace_file(str(tmp_path / "folder"), b"new")
    assert [each.name for each in tmp_path.iterdir()] == ["folder"]


def test_a_cache_that_cannot_be_written_is_not_littered(machine):
    script(machine.bin / "python3", f'exec "{REAL_PYTHON}" "$@"')
    done = machine.run(
        "list",
        variables={"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
    )
    assert done.returncode == 0
    assert list((machine.cache / "probes-v1").iterdir()) == []
