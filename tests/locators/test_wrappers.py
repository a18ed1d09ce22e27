"""Scripts on PATH that stand in for Python. They are really run."""

import json
from pathlib import Path

import pytest

from pyroost.locators.disk import passes
from pyroost.locators.layouts.identify import identify
from pyroost.locators.search.registry import new_reader
from pyroost.locators.search.resolve import resolve
from pyroost.supervision.processes.capture import capture_line
from tests.support.inprocess import call, context_for, found
from tests.support.trees import REAL_PYTHON, script, venv, write


@pytest.fixture
def context(tmp_path):
    return context_for(tmp_path, path=[tmp_path / "bin"], cache_dir=str(tmp_path / "cache"))


def look(path, context):
    """The record, and whether a warm scan could vouch for it. The cache is saved."""
    reader = new_reader(runner=capture_line)
    record = call(identify, str(path), context, reader=reader)
    for file, (contents, _) in reader.notes.pending_writes.items():
        write(file, contents)
    return record, not reader.fingerprint.provisional


@pytest.mark.parametrize(
    "body",
    [
        'exec "$(/bin/cat {choice})" "$@"',
        'read p < {choice}; exec "$p" "$@"',
        'if /bin/grep -q first$ {flag}; then exec {first} "$@"; fi\nexec {second} "$@"',
        '/bin/grep -q first$ {flag} && exec {first} "$@"\nexec {second} "$@"',
        'p={first}\n. {settings}\nexec $p "$@"',
    ],
)
def test_a_wrapper_that_chooses_its_python_is_asked_every_time(tmp_path, context, body):
    pythons = {name: venv(tmp_path / name) / "bin/python" for name in ("first", "second")}
    files = {name: tmp_path / name for name in ("choice", "flag", "settings")}
    wrapper = script(tmp_path / "bin/python", body.format(**pythons, **files))
    for name, python in pythons.items():
        write(files["choice"], f"{python}\n")
        write(files["flag"], name)
        write(files["settings"], f"p={python}")
        record, lasting = look(wrapper, context)
        assert (record.prefix, lasting) == (str(tmp_path / name), False)


def test_a_wrapper_that_names_its_python_is_asked_once(tmp_path, context):
    log = tmp_path / "runs"
    wrapper = script(tmp_path / "bin/python", f'echo run >> {log}\nexec {REAL_PYTHON} "$@"')
    record, _ = look(wrapper, context)
    assert look(wrapper, context) == (record, True)
    assert log.read_text() == "run\n"


def test_a_remembered_answer_of_another_shape_is_ignored(tmp_path, context):
    wrapper = script(tmp_path / "bin/python", f'exec {REAL_PYTHON} "$@"')
    record, _ = look(wrapper, context)
    (file,) = Path(context.cache_dir).glob("probes-v1/*")
    file.write_text(json.dumps({"answer": 3}))
    assert look(wrapper, context)[0] == record


def test_resolve_gives_the_wrappers_that_a_listing_does(tmp_path, context, monkeypatch):
    monkeypatch.setattr(passes, "OPTIONAL_PROBE_TIMEOUT", 60)
    python = venv(tmp_path / "env") / "bin/python"
    wrappers = [script(tmp_path / "bin" / n, f'exec {python} "$@"') for n in ("python", "python3")]
    (listed,) = found(context, ["system"])
    assert listed.aliases == tuple(map(str, wrappers))
    for path in (python, *wrappers):
        assert call(resolve, str(path), "trusted", context) == listed


def test_resolve_gives_the_wrapper_that_was_named_though_it_chooses(tmp_path, context):
    venv(tmp_path / "env")
    wrapper = script(tmp_path / "bin/python", 'exec "${0%/bin/*}/env/bin/python" "$@"')
    (listed,) = found(context, ["system"])
    assert call(resolve, str(wrapper), "trusted", context) == listed


def test_resolve_runs_no_unrelated_wrapper_and_outwaits_no_hung_one(tmp_path, context):
    python = venv(tmp_path / "env") / "bin/python"
    script(tmp_path / "bin/python", f': > {tmp_path}/was-run\nexec {REAL_PYTHON} "$@"')
    script(tmp_path / "bin/python3", f'/bin/sleep 10; : > {tmp_path}/woke\nexec {python} "$@"')
    record = call(resolve, str(python), "trusted", context)
    assert (record.executable, record.aliases, record.problem) == (str(python), (), None)
    assert not (tmp_path / "was-run").exists()
    assert not (tmp_path / "woke").exists()
