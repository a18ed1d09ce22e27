"""Paths rewritten in scripts, with the real shells as judges."""

import ast
import csv
import shlex
import subprocess
import sys

import pytest

from pyroost.features.repair import rewrite_paths
from tests.support.needs import program
from tests.support.trees import link, write

OLD = "/old/app/.venv"
NAMES = ["plain", "two words", 'it\'s "$(touch pwned)" `touch pwned` \\N!, é', "x" * 200]


def moving_to(new):
    return lambda path: f"{new}{path[len(OLD) :]}" if f"{path}/".startswith(OLD + "/") else path


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "head",
    [
        f"#!{OLD}/bin/python -E\n",
        f"#!/bin/sh\n'''exec' \"{OLD}/bin/python\" -E \"$0\" \"$@\"\n' '''\n",
    ],
)
def test_a_command_starts_the_new_python_with_its_options(tmp_path, name, head):
    python = link(tmp_path / name / "bin/python", sys.executable)
    text = head + f"import sys; print(sys.executable, sys.flags.ignore_environment, {OLD!r})\n"
    command = write(
        tmp_path / "command", rewrite_paths.in_shebang(text, moving_to(tmp_path / name))
    )
    command.chmod(0o755)
    printed = subprocess.check_output([command], cwd=tmp_path, text=True)
    assert printed == f"{python} 1 {OLD}\n"
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize("line", ["#!/usr/bin/env python\n", f"#!{OLD}2/bin/python\n", "#!/\n"])
def test_other_commands_are_left_alone(line):
    assert rewrite_paths.in_shebang(line, moving_to("/new")) == line


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("spelt", [OLD, f"'{OLD}'", f'"{OLD}"'])
@pytest.mark.parametrize(
    ("shell", "suffix", "setting"), [("bash", "", "V="), ("fish", ".fish", "set V ")]
)
def test_an_activation_script_gets_the_path_as_text(tmp_path, name, spelt, shell, suffix, setting):
    text = f'{setting}{spelt}\ntrue "made in {OLD} once"\nprintf %s "$V"\n'
    text = rewrite_paths.in_activation(suffix, text, moving_to(f"/new/{name}"))
    printed = subprocess.check_output([program(shell), "-c", text], cwd=tmp_path, text=True)
    assert printed == f"/new/{name}"
    assert not (tmp_path / "pwned").exists()


def test_a_variable_after_the_path_is_still_one():
    line = f'PATH="{OLD}/tools:$PATH"'
    assert rewrite_paths.in_activation("", line, moving_to("/new")) == 'PATH="/new/tools:$PATH"'
    assert rewrite_paths.in_activation("", line, moving_to("/a b")) == line
    assert shlex.split(rewrite_paths.in_activation("", OLD, moving_to("/a b"))) == ["/a b"]


@pytest.mark.parametrize("name", NAMES)
def test_data_files_still_parse(name):
    follow, new = moving_to(f"/{name}"), f"/{name}/a"
    mapping = f'{{"a": "{OLD}/a", "b": "/other"}}'
    for respell in (rewrite_paths.in_python, rewrite_paths.in_json):
        assert ast.literal_eval(respell(mapping, follow)) == {"a": new, "b": "/other"}
    record = rewrite_paths.in_record(f"{OLD}/a,sha256=x,1\nb.py,,\n", follow)
    assert [row[0] for row in csv.reader(record.splitlines())] == [new, "b.py"]
