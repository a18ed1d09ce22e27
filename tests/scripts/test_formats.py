"""The key and the sidecar, which VS Code must read as we do."""

import json
from datetime import UTC, datetime

import pytest

from pyroost.locators.scripts.cache import Sidecar, cache_key, normal_dependency, parse_sidecar
from tests.scripts.support import sidecar_fields

FLASK = 'Flask_Login[B, a_x,b] >= 0.6, != 0.6.1 ; python_version  <  "3.14"'
BY_URL = "My.Pkg@https://example.com/P.whl"


@pytest.mark.parametrize(
    ("interpreter", "dependencies", "key"),
    [
        ("/usr/bin/python3.12", [], "68246980ecc6ee21"),
        ("/usr/bin/python3.12", ["rich", "Requests <3", "requests<3"], "7f1ec08df2d7392c"),
        ("/opt/py/bin/python3.13", [FLASK, BY_URL], "09f96ab6c07ce4f2"),
    ],
)
def test_keys_are_those_that_the_extension_computes(interpreter, dependencies, key):
    assert cache_key(interpreter, dependencies) == key


@pytest.mark.parametrize(
    ("given", "normal"),
    [
        (FLASK, 'flask-login[a-x,b]>=0.6,!=0.6.1 ; python_version<"3.14"'),
        (BY_URL, "my-pkg @https://example.com/P.whl"),
        (" A [ , ] ", "a"),
        ("a<2,>1", "a<2,>1"),
        ("a; os_name == 'x  < \\' y'", "a; os_name=='x  < \\' y'"),
        ("/A  b", "/A  b"),
    ],
)
def test_dependencies_are_normalised_as_the_format_says(given, normal):
    assert normal_dependency(given) == normal


def test_only_windows_ignores_the_case_of_the_interpreter():
    assert cache_key("C:\\Py\\python.exe", [], windows=True) == cache_key("c:/py/python.exe", [])
    assert cache_key("/Py", []) != cache_key("/py", [])


def test_a_sidecar_is_written_in_the_shared_form():
    sidecar = Sidecar("/usr/bin/python3", "3.12.1", datetime(2026, 1, 2, 3, 4, 5, 678000, UTC))
    fields = sidecar_fields() | {"lastUsedAt": "2026-01-02T03:04:05.678Z"}
    assert sidecar.encode().decode() == json.dumps(fields, indent=2)
    assert parse_sidecar(json.dumps(fields | {"extra": 1}).encode()) == sidecar


@pytest.mark.parametrize(
    "change",
    [
        *({"schemaVersion": value} for value in (2, "1", True, None)),
        *({"baseInterpreterPath": value} for value in ("python", "/bin/python ", 1)),
        *({"baseInterpreterVersion": value} for value in ("", " 3.12.1", 3.12)),
        {"lastUsedAt": "2026-01-02T03:04:05Z"},
        {"lastUsedAt": "2026-01-02T03:04:05.678+00:00"},
        {"lastUsedAt": "2026-02-30T03:04:05.678Z"},
        {"padding": "x" * (1 << 20)},
    ],
    ids=lambda change: str(change)[:50],
)
def test_a_sidecar_that_breaks_a_rule_is_invalid(change):
    assert parse_sidecar(json.dumps(sidecar_fields() | change).encode()) is None


@pytest.mark.parametrize("data", [b"", b"[]", b"{", b"\xff", b"[" * 100_000], ids=len)
def test_what_is_not_a_json_object_is_no_sidecar(data):
    assert parse_sidecar(data) is None
