"""A setting that can move an environment is followed, or else no environment is named."""

import pytest

from tests.choosing.support import chosen, project
from tests.support.trees import conda_environment, installation, venv, write


@pytest.mark.parametrize(
    ("weak", "strong", "wanted"),
    [
        ("\n- ~/a", "\n- ~/b", "b"),
        (" #!final\n- ~/a", "\n- ~/b", "a"),
        (" [~/a] #!final", "\n- ~/b", "a"),
        ("\n- '~/a'  #!top", "\n- ~/b", "a"),
        ("\n- ~/a", "\n- ~/b #!bottom", "a"),
        ("\n- ~/a\nchannels: [x] #!final", "\n- ~/b", "b"),
    ],
)
def test_markers_in_condarc_order_the_folders(tmp_path, weak, strong, wanted):
    (conda_environment(tmp_path / "home/miniforge3") / "envs").mkdir()
    for name in "ab":
        conda_environment(tmp_path / "home" / name / "science")
    write(tmp_path / "home/.conda/condarc", f"envs_dirs:{weak}\n")
    write(tmp_path / "home/.condarc", f"envs_dirs:{strong}\n")
    app = write(tmp_path / "app/environment.yml", "name: science").parent
    assert chosen(app, tmp_path).environment.prefix == str(tmp_path / "home" / wanted / "science")
