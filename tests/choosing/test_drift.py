"""What the drift check makes of files. ``tests/repairing/test_drift.py`` asks the real tools."""

import json
import os

import pytest
from msgspec.structs import replace

from pyroost.features.doctor.diagnosis import find_package_faults
from pyroost.features.sync.checking import check
from pyroost.features.sync.drift import _conda_allows
from pyroost.features.sync.wanted import Choices
from pyroost.locators.model.record import Environment
from pyroost.locators.packages.markers import Markers
from tests.support import trees
from tests.support.inprocess import call, context_for, identified

APP = '[project]\nname = "app"\nversion = "1"\ndependencies = ["a[x] >=1, <3"]\n'
APP += '[project.optional-dependencies]\ntest = ["c"]\n'
UV_LOCK = """version = 1
[[package]]
name = "app"
source = { virtual = "." }
dependencies = [{ name = "a", extra = ["x"] }]
optional-dependencies = { test = [{ name = "c" }] }
[package.metadata]
requires-dist = [
    { name = "a", extras = ["x"], specifier = ">=1,<3" },
    { name = "c", marker = "extra == 'test'" },
]
[[package]]
name = "a"
version = "2.0"
source = { registry = "index" }
dependencies = [{ name = "w", marker = "sys_platform == 'none'" }]
optional-dependencies = { x = [{ name = "b", version = "2", marker = "python_version >= '3'" }] }
"""
UV_LOCK += "".join(
    f'[[package]]\nname = "{name}"\nversion = "{version}"\nsource = {{ registry = "index" }}\n'
    for name, version in ("b1", "b2", "c1", "w1")
)
UV = {"pyproject.toml": APP, "uv.lock": UV_LOCK}
PYLOCK = """lock-version = "1.0"
default-groups = ["default"]
packages = [
    { name = "a", version = "1", marker = "'default' in dependency_groups" },
    { name = "b", version = "1", marker = "'docs' in dependency_groups or 'x' in extras" },
]
"""


def project(top, files, installed):
    """``installed`` is a line of words such as ``a=1``. Version 1 of ``a`` requires ``b``."""
    root = top / "app"
    base = trees.installation(top / "base")
    trees.venv(root / ".venv", base, "3.12.1")
    for name, version in (word.split("=") for word in installed.split()):
        text = f"Name: {name}\nVersion: {version}\n"
        text += "Requires-Dist: b; extra == 'x'\n" * (name == "a")
        site = root / ".venv/lib/python3.12/site-packages"
        trees.write(site / f"{name}-{version}.dist-info/METADATA", text)
    for name, text in files.items():
        trees.write(root / name, text)
    return root


def drift(top, files, installed):
    return call(check, context_for(top), str(project(top, files, installed)), Choices())


@pytest.mark.parametrize(
    ("files", "installed", "expected"),
    [
        (UV, "a=2 b=2 c=1 pip=1", ""),
        (UV, "a=2 b=1 c=1", "version b"),
        (UV, "a=2 z=1", "missing b, missing c, unwanted z"),
        (UV | {"pyproject.toml": APP.replace("<3", "<4")}, "a=2 b=2 c=1", "lock"),
        (UV | {"pyproject.toml": APP.replace('"c"', '"c", "d"')}, "a=2 b=2 c=1", "lock"),
        ({"pylock.toml": PYLOCK}, "a=1+cpu z=1", ""),
        ({"pylock.toml": PYLOCK}, "a=2", "version a"),
        ({"pyproject.toml": APP}, "a=1 c=1", "missing b"),
        ({"requirements.txt": "\ufeffA==1 \\\r\n  --hash=sha256:0 # é\r\n--pre\r\n"}, "a=1", ""),
        ({"requirements.txt": "a\n-c pins\n", "pins": "a<1\nb==1\n"}, "a=1 b=2", "version a"),
        ({"requirements.txt": "-r x/y\n", "x/y": "-r z", "x/z": "-r y\nb"}, "", "missing b"),
        ({"requirements.txt": "a; python_version < '3'\n"}, "", ""),
    ],
)
def test_differences(tmp_path, files, installed, expected):
    found = drift(tmp_path, files, installed)
    said = ", ".join(f"{d.code} {d.package or ''}".strip() for d in found.differences)
    assert (said, found.unjudged, found.settled) == (expected, (), not expected)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"requirements.txt": "b; platform_release > '5'"}, "whether the project needs b"),
        ({"requirements.txt": "git+https://me:secret@host/b"}, "only an installer"),
        ({"requirements.txt": "-r absent.txt"}, "could not be read"),
        ({"requirements.txt": "a @ https://host/a.zip"}, "its address"),
        ({}, "nothing there says"),
        (UV | {"pyproject.toml": "[project"}, "pyproject.toml"),
        ({"pylock.toml": ""}, "no pylock.toml"),
        ({"setup.py": ""}, "only a build"),
        (UV | {"uv.lock": "<<<<<<< HEAD"}, "uv.lock is malformed"),
        (UV | {"uv.lock": "version = 2"}, "format, 2,"),
    ],
)
def test_what_files_leave_open_is_named_and_is_no_difference(tmp_path, files, words):
    found = drift(tmp_path, files, "a=1")
    assert (found.differences, found.settled) == ((), False)
    assert words in found.unjudged[0]
    assert "secret" not in json.dumps(found.unjudged)


def test_an_edit_of_the_settings_after_the_lock_leaves_it_to_the_tool(tmp_path):
    root = project(tmp_path, UV, "a=2 b=2 c=1")
    later = (root / "uv.lock").stat().st_mtime + 5
    os.utime(trees.write(root / "uv.toml", 'resolution = "lowest"\n'), (later, later))
    found = call(check, context_for(tmp_path), str(root), Choices())
    assert (found.differences, found.settled) == ((), False)


@pytest.mark.parametrize(("installed", "is_behind"), [("a=2 b=2 z=1", False), ("a=2", True)])
def test_doctor_asks_only_for_what_the_tool_installs_unasked(tmp_path, installed, is_behind):
    root = project(tmp_path, UV, installed)
    context = context_for(tmp_path, workspaces=[root])
    record = replace(identified(root / ".venv", context), project=str(root))
    assert bool(call(find_package_faults, context, (record,))) == is_behind


@pytest.mark.parametrize(
    ("marker", "holds"),
    [
        ("python_version >= '3.12' and extra == 'A_b'", True),
        ("'3.13' <= python_version or extra != 'a-b'", False),
        ("'a-b' not in extras", False),
        ("platform_version == '1' or python_full_version == '3.12.*'", True),
        ("platform_version == '1' and python_version == '3.12'", None),
        ("extra == 'extra-3-app-cpu'", None),
        ("nonsense", None),
    ],
)
def test_a_marker_is_true_false_or_open(marker, holds):
    assert Markers(Environment(version="3.12.1")).hold(marker, ["a-b"]) is holds


@pytest.mark.parametrize(
    ("spec", "allows"),
    [
        *((spec, True) for spec in ("", "=1.2", "1.2.*", ">=1,<2", "=1.2.3=h0_0", "==1.2.3")),
        *((spec, False) for spec in ("=1.20", "==1.2", ">=1.3", "!=1.2.*", "=1.3=h0_0")),
        *((spec, None) for spec in ("1.1|1.3", ">=1.2a0")),
    ],
)
def test_condas_specifications(spec, allows):
    assert _conda_allows(spec, "1.2.3", exact=True) is allows
