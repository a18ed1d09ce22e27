"""What a test needs from the machine. Without it, users get a skip and CI gets a failure."""

import os
import shutil

import pytest


def need(available, what):
    if not available:
        if os.environ.get("PYROOST_REQUIRE_ALL"):
            pytest.fail(f"this test needs {what}")
        pytest.skip(f"needs {what}")


def program(name):
    """The path of a program on PATH."""
    path = shutil.which(name)
    need(path, f"{name} on PATH")
    return path
