"""The client's JSON, which does without the ``json`` module."""

import json
import subprocess
import sys

import pytest

from pyroost.daemon import light_json


def test_the_clients_json_is_json():
    value = {"path": "/é/\udcff\n", "numbers": [1, -2.5, 1e300], "none": None, "yes": True}
    assert json.loads(light_json.dumps(value)) == value
    assert light_json.loads(json.dumps(value).encode()) == value


@pytest.mark.parametrize("text", ["", "{", '{"a": }', '"open', "[" * 100_000, "\xff"])
def test_what_is_not_json_is_a_value_error_without_the_json_module(text):
    program = """
import sys
from pyroost.daemon import light_json
try:
    light_json.loads(sys.stdin.read().encode("latin-1"))
except ValueError:
    sys.exit(7)
"""
    done = subprocess.run([sys.executable, "-X", "utf8", "-c", program], input=text.encode())
    assert done.returncode == 7
