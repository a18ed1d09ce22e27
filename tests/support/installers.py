"""Helpers for the tests of the tools that install Pythons."""

import subprocess

import pytest

from tests.support.inprocess import call, found

saved_variously = pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.encode(), id="plain"),
        pytest.param(lambda text: text.rstrip().encode(), id="no-last-newline"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), id="bom-crlf"),
        pytest.param(
            lambda text: ("# note\n\n" + text.replace("\n", " \n\n")).encode(), id="loose"
        ),
        pytest.param(lambda text: text.encode("utf-16"), id="powershell"),
    ],
)


def summary(context, managers=None):
    """The kind and name of each environment found, by its prefix, which must be unique."""
    records = found(context, managers)
    by_prefix = {record.prefix: (record.kind, record.name) for record in records}
    assert len(by_prefix) == len(records)
    return by_prefix


def preferred(tool, project, context):
    """The path that a tool's module chooses for a project that uses it."""
    return call(tool.prefer, str(project), context).path


def run_tool(context, *command, cwd=None):
    """Run a real tool with exactly the context's home, PATH and variables."""
    variables = {"HOME": context.home, "PATH": ":".join(context.path), **context.variables}
    done = subprocess.run(
        list(map(str, command)), env=variables, cwd=cwd, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
