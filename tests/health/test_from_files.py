"""What files say of an interpreter, and what is marked because they cannot."""

import json
import platform
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyroost.locators.layouts.executables import read_linkage
from pyroost.locators.layouts.identify import identify
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import is_broken
from pyroost.locators.search.registry import new_reader
from pyroost.locators.search.resolve import resolve
from pyroost.locators.search.scans import scan
from tests.locators.test_one_read import CountedCalls
from tests.support.inprocess import call, context_for, identified
from tests.support.trees import (
    REAL_PYTHON,
    REAL_VERSION,
    binary,
    installation,
    link,
    script,
    venv,
    write,
)


@pytest.fixture
def context(tmp_path):
    return context_for(tmp_path, workspaces=[tmp_path / "ws"])


def as_named(path, context):
    return call(resolve, str(path), "any", context)


def test_a_version_that_was_only_recorded_is_marked_until_it_is_run(tmp_path, context):
    (tmp_path / "base/bin").mkdir(parents=True)
    base = shutil.copy(REAL_PYTHON, tmp_path / "base/bin/python3")
    prefix = venv(tmp_path / "ws/.venv", base, "3.0.99")
    listed, named = identified(prefix, context), as_named(prefix, context)
    assert (listed.version, listed.problem.code, is_broken(listed)) == ("3.0.99", "not-run", False)
    assert (named.version, named.problem) == (REAL_VERSION, None)


def test_a_script_as_a_venv_s_python_is_run_only_when_it_is_named(tmp_path, context):
    prefix = venv(tmp_path / "ws/.venv")
    (prefix / "bin/python").unlink()
    script(prefix / "bin/python", f": > {tmp_path}/was-run\nexit 7")
    assert identified(prefix, context).problem.code == "not-run"
    assert not (tmp_path / "was-run").exists()
    assert as_named(prefix, context).problem.code == "probe-failed"


def test_a_workspace_s_wrapper_is_said_not_to_have_been_run(tmp_path, context):
    wrapper = script(tmp_path / "ws/tools/wrapper.sh", f'exec "{REAL_PYTHON}" "$@"')
    with pytest.raises(BadInput, match="was not run, since a workspace"):
        call(resolve, str(wrapper), "known", context)


@pytest.mark.parametrize("name", ["python3", "python3.14t"])
def test_build_details_stand_in_for_headers(tmp_path, context, name):
    number = {"major": 3, "minor": 14, "micro": 0, "releaselevel": "candidate", "serial": 2}
    details = {
        "schema_version": "1.0",
        "language": {"version_info": number},
        "implementation": {"name": "cpython"},
        "abi": {"flags": ["t"]},
    }
    write(tmp_path / "base/lib/python3.14t/build-details.json", json.dumps(details))
    record = call(identify, str(binary(tmp_path / "base/bin" / name)), context, "never")
    assert (record.version, record.free_threaded, record.problem) == ("3.14.0rc2", True, None)


def test_real_build_details_agree_with_the_interpreter(tmp_path, context, zoo):
    truth = zoo.environments["free-threaded"]
    link(tmp_path / "base/lib", f"{truth['prefix']}/lib")
    record = call(identify, str(binary(tmp_path / "base/bin/python3.14t")), context, "never")
    assert (record.version, record.free_threaded) == (truth["version"], True)


def test_conda_s_pypy_is_known_without_a_python_package(tmp_path, context):
    prefix = tmp_path / "env"
    write(prefix / "conda-meta/pypy3.9-7.3.16-h1_0.json")
    link(prefix / "bin/python", binary(prefix / "bin/pypy3.9").name)
    record = identified(prefix, context)
    assert (record.implementation, record.version, record.problem) == ("pypy", "3.9", None)
    write(prefix / "include/pypy3.9/patchlevel.h", '#define PY_VERSION "3.9.19"')
    assert identified(prefix, context).version == "3.9.19"


def test_an_old_virtualenv_needs_no_config_but_the_library_that_it_links_to(tmp_path, context):
    base, prefix = installation(tmp_path / "base", "2.7.18"), tmp_path / "ws/venv"
    binary(prefix / "bin/python")
    link(prefix / "lib/python2.7/os.py", base.parents[1] / "lib/python2.7/os.py")
    assert identified(prefix, context).problem is None
    shutil.rmtree(tmp_path / "base")
    assert identified(prefix, context).problem.code == "base-missing"


def test_a_library_is_found_by_the_caller_s_own_search_path(tmp_path):
    with open(REAL_PYTHON, "rb") as file:
        contents = file.read().replace(b"libc.so.6", b"libc.so.0")
    python = installation(tmp_path / "base", platform.python_version())
    python.write_bytes(contents)
    assert identified(python, context_for(tmp_path)).problem.code == "library-missing"
    variables = {"LD_LIBRARY_PATH": write(tmp_path / "modules/libc.so.0").parent}
    assert identified(python, context_for(tmp_path, variables=variables)).problem is None


@given(st.dictionaries(st.integers(4, 1000), st.integers(0, 255), max_size=12))
def test_garbled_headers_raise_nothing(tmp_path_factory, changes):
    with open(REAL_PYTHON, "rb") as file:
        contents = bytearray(file.read(1 << 16))
    for offset, value in changes.items():
        contents[offset] = value
    linkage = read_linkage(str(write(tmp_path_factory.getbasetemp() / "garbled", bytes(contents))))
    assert linkage is None or len(linkage.needed) <= 64


def test_each_further_venv_with_no_scripts_costs_four_reads(tmp_path):
    """Two listings, pyvenv.cfg, and one link. The scan of 10,000 rests on this."""
    base = installation(tmp_path / "base")

    def calls_with(name):
        prefix = tmp_path / "home/.venvs" / name
        venv(prefix, base, "3.12.1", command=f"{base} -m venv {prefix}")
        calls = CountedCalls()
        call(lambda: list(scan("venv", (), context_for(tmp_path))), reader=new_reader(calls))
        return calls.total

    first = calls_with("a")
    assert calls_with("b") - first == 4


@pytest.mark.parametrize(
    "start", ["#!{}", "#!{} -E", "#!/bin/sh\n'''exec' {} \"$0\" \"$@\"\n' '''"]
)
def test_a_script_with_windows_line_ends_is_broken_in_each_form(tmp_path, context, start):
    prefix = venv(tmp_path / "env")
    text = start.format(prefix / "bin/python") + "\n"
    write(prefix / "bin/pip", text.replace("\n", "\r\n").encode()).chmod(0o755)
    assert "Windows line ends" in identified(prefix, context).problem.message
