"""The package reader, on layouts that the zoo lacks. Where it can, a real Python is the judge."""

import base64
import codecs
import errno
import hashlib
import json
import os
import venv

import pytest

from pyroost.features.packages import Wanted
from pyroost.locators.disk import syscalls
from pyroost.locators.model.credentials import without_credentials
from pyroost.locators.packages.installed import editable_projects, read_packages
from tests.inventory.support import (
    LIBRARY,
    conda_record,
    dist_info,
    isolated_venv,
    metadata,
    seen_by_python,
    venv_with,
)
from tests.support.inprocess import call, context_for, identified
from tests.support.trees import conda_environment, installation, link, write

SITE = "lib/python3.12/site-packages"


def read(path, folder, variables=None, **options):
    context = context_for(folder, variables=variables)
    record = identified(path, context)
    return call(lambda: read_packages(record, context, **options))


def versions(installed):
    assert installed.unread == ()
    return {package.name: package.version for package in installed.packages}


@pytest.mark.parametrize("sees_base", [False, True])
def test_it_finds_what_python_finds(tmp_path, sees_base):
    venv.create(prefix := tmp_path / "env", symlinks=True, system_site_packages=sees_base)
    site, user = prefix / LIBRARY, tmp_path / "home/.local" / LIBRARY
    dist_info(site, "Zope.Interface", "5.0")
    write(site / "folder-1.0-py3.11.egg-info/PKG-INFO", metadata("folder", "1.0"))
    write(site / "file-2.0.egg-info", metadata("file", "2.0"))
    write(site / "laid-3.0-py3.11.egg/EGG-INFO/PKG-INFO", metadata("laid", "3.0"))
    write(tmp_path / "legacy/src/legacy.egg-info/PKG-INFO", metadata("legacy", "0.1"))
    write(site / "legacy.egg-link", f"{tmp_path}/legacy/src\n../")
    write(site / "easy-install.pth", f"# note\n./laid-3.0-py3.11.egg\n{tmp_path}/legacy/src\n")
    dist_info(tmp_path / "shared", "borrowed", "4.0")
    dist_info(tmp_path / "shared", "file", "9.0")
    write(site / "shared.pth", f"import os\n{tmp_path}/shared\n{tmp_path}/gone\n")
    dist_info(user, "users", "6.0")
    dist_info(user, "folder", "9.0")

    installed = read(prefix, tmp_path)
    assert versions(installed) == seen_by_python(prefix / "bin/python", HOME=str(tmp_path / "home"))
    assert ("users" in versions(installed)) == sees_base
    own = read(prefix, tmp_path, inherited=False)
    assert list(versions(own)) == ["file", "folder", "laid", "legacy", "zope-interface"]
    assert own.packages == tuple(each for each in installed.packages if not each.inherited)
    assert list(call(lambda: list(editable_projects(str(prefix), context_for(tmp_path))))) == [
        ("legacy", str(tmp_path / "legacy"))
    ]
    for package in installed.packages:
        assert read(prefix, tmp_path, names={package.name}).packages == (package,)


def test_the_user_site_follows_its_variables(tmp_path):
    python = installation(tmp_path / "python")
    dist_info(tmp_path / "home/.local" / SITE, "usual", "1")
    dist_info(tmp_path / "other" / SITE, "moved", "1")
    assert list(versions(read(python, tmp_path))) == ["usual"]
    moved = read(python, tmp_path, {"PYTHONUSERBASE": tmp_path / "other"})
    assert list(versions(moved)) == ["moved"]
    assert versions(read(python, tmp_path, {"PYTHONNOUSERSITE": "1"})) == {}


def test_a_broken_environment_still_has_its_packages(tmp_path):
    gone = isolated_venv(tmp_path / "gone", tmp_path / "nowhere/python3.12", "3.12.1")
    changed = isolated_venv(
        tmp_path / "changed", installation(tmp_path / "new", "3.13.0"), "3.12.1"
    )
    for prefix in (gone, changed):
        dist_info(prefix / SITE, "kept", "1.0")
        assert identified(prefix, context_for(tmp_path)).problem
        assert versions(read(prefix, tmp_path)) == {"kept": "1.0"}


def test_each_conda_package_comes_once_as_whoever_installed_it_last(tmp_path):
    prefix = conda_environment(tmp_path / "env")
    link(prefix / "lib/python3.1", "python3.12")
    torch = dist_info(prefix / SITE, "torch", "2.1.0", {"url": "file:///home/conda/work"})
    url = "https://conda.example/t/tk-123/main/linux-64/pytorch-2.1-h0_0.conda"
    files = [f"{SITE}/{torch.name}/RECORD", *(f"include/{n:060}.h" for n in range(80_000))]
    conda_record(prefix, "pytorch", "2.1", files, url=url)  # larger than any file of settings
    conda_record(prefix, "six", "1.15", [f"{SITE}/six-1.15.dist-info/RECORD"])
    dist_info(prefix / SITE, "six", "1.16")
    conda_record(prefix, "_openmp_mutex", "4.5")

    packages = read(prefix, tmp_path).packages
    assert [(each.name, each.version, each.source, each.provides) for each in packages] == [
        ("_openmp_mutex", "4.5", "conda", ()),
        ("python", "3.12.1", "conda", ()),
        ("pytorch", "2.1", "conda", (("torch", "2.1.0"),)),
        ("six", "1.16", "python", ()),
    ]
    assert packages[2].url == url.replace("/t/tk-123", "")
    for name, expected in (("torch", 2), ("pytorch", 2), ("six", 3)):
        assert read(prefix, tmp_path, names={name}).packages == (packages[expected],)


@pytest.mark.parametrize(
    ("origin", "url", "editable"),
    [
        ({"url": "file:///a%20b", "dir_info": {"editable": True}}, "file:///a%20b", "/a b"),
        ({"url": "file:///app", "dir_info": {}}, "file:///app", None),
        (
            {
                "url": "https://me:secret@host.example/r.git",
                "vcs_info": {"vcs": "git", "commit_id": "abc"},
                "subdirectory": "lib",
            },
            "git+https://host.example/r.git@abc#subdirectory=lib",
            None,
        ),
        (
            {"url": "https://host.example/a.whl", "archive_info": {"hashes": {"sha256": "ff"}}},
            "https://host.example/a.whl#sha256=ff",
            None,
        ),
        ({"url": 7, "dir_info": []}, None, None),
    ],
)
def test_a_package_has_its_origin(tmp_path, origin, url, editable):
    dist_info(isolated_venv(tmp_path / "env") / LIBRARY, "app", "1", origin)
    (package,) = read(tmp_path / "env", tmp_path).packages
    assert (package.url, package.editable) == (url, editable)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("ssh://git@host.example/r", "ssh://git@host.example/r"),
        ("https://${USER}:${PASS}@host.example/r", "https://${USER}:${PASS}@host.example/r"),
        ("https://to@ken@host.example/r@v1", "https://host.example/r@v1"),
        (
            "https://host.example/a?ref=1&private_token=x#egg=a",
            "https://host.example/a?ref=1#egg=a",
        ),
    ],
)
def test_no_url_keeps_a_secret(given, kept):
    assert without_credentials(given) == kept


@pytest.mark.parametrize(
    "text",
    [
        codecs.BOM_UTF8 + b"Name: My.App\r\nVersion: 1.0\r\n\r\nVersion: 2\r\n",
        b"name: My.App\nLicense: " + b"caf\xe9\n  Version: 2\n " * 500 + b"\nversion:  1.0 ",
    ],
    ids=["BOM and CRLF", "long, odd and unended"],
)
def test_metadata_reads_however_it_was_saved(tmp_path, text):
    write(isolated_venv(tmp_path / "env") / LIBRARY / "my_app-1.0.dist-info/METADATA", text)
    assert versions(read(tmp_path / "env", tmp_path)) == {"my-app": "1.0"}


def test_what_an_installer_left_behind_is_no_package(tmp_path):
    site = venv_with(tmp_path / "env", real="1") / LIBRARY
    write(site / "~ip-23.0.dist-info/METADATA", metadata("pip", "23.0"))
    (site / "uninstalled-1.0.dist-info").mkdir()
    assert versions(read(tmp_path / "env", tmp_path)) == {"real": "1"}


@pytest.mark.parametrize("fault", ["empty", "FIFO", "forbidden folder", "bad conda record"])
def test_what_cannot_be_read_is_named(tmp_path, monkeypatch, fault):
    prefix = venv_with(tmp_path / "env", good="1", bad="1")
    culprit = prefix / LIBRARY / "bad-1.dist-info"
    if fault == "empty":
        write(culprit / "METADATA")
    elif fault == "FIFO":
        (culprit / "METADATA").unlink()
        os.mkfifo(culprit / "METADATA")
    elif fault == "bad conda record":
        culprit = write(prefix / "conda-meta/bad-1-0.json", json.dumps({"name": "bad"})[:-3])
    else:
        culprit, opening = prefix / LIBRARY, syscalls.open_quietly

        def refusing(path, flags):  # root may read anything, so a mode would not do
            if path == str(culprit):
                raise PermissionError(errno.EACCES, "Permission denied")
            return opening(path, flags)

        monkeypatch.setattr(syscalls, "open_quietly", refusing)
    (reason,) = read(prefix, tmp_path, names={"bad"}).unread
    assert str(culprit) in reason


@pytest.mark.parametrize("present", ["1.0", "2.0", "10.0"])
def test_of_two_metadata_folders_the_one_that_fits_the_code_wins(tmp_path, present):
    site = isolated_venv(tmp_path / "env") / LIBRARY
    for version in ("1.0", "2.0", "10.0"):
        digest = base64.urlsafe_b64encode(hashlib.sha256(version.encode()).digest())
        row = f"twice.py,sha256={digest.decode().rstrip('=')},3\n"
        write(dist_info(site, "twice", version) / "RECORD", row)
    write(site / "twice.py", present)
    assert versions(read(tmp_path / "env", tmp_path)) == {"twice": present}


@pytest.mark.parametrize(
    ("code", "doubted"),
    [
        ("import site; site.addsitedir('/more')", True),
        ("import sys; sys.path.append('/more')", True),
        ("import os, hook", True),
        ("import __editable___app_finder; __editable___app_finder.install()", True),
        ("import os; os.environ.get('COVERAGE')", False),
        ("import deep.quiet", True),
        ("import importlib; importlib.import_module('starred')", True),
        ("import cycle", False),
        ("import chain0", True),
    ],
)
def test_code_that_may_add_packages_is_named(tmp_path, code, doubted):
    site = isolated_venv(tmp_path / "env") / LIBRARY
    for module in ("hook", "__editable___app_finder"):
        write(site / f"{module}.py", "import sys\nsys.path.append('/more')\n")
    write(site / "deep/__init__.py", "from .inner import (\n    quiet,\n    loud as other,\n)\n")
    write(site / "deep/inner/loud.py", "from ..last import run\n")
    write(site / "deep/last.py", "import os as system, hook\n")
    write(site / "starred.py", "from hook import *\n")
    write(site / "cycle.py", "import cycle\n")
    for number in range(101):
        write(site / f"chain{number}.py", f"import chain{number + 1}\n")
    write(site / "more.pth", code)
    assert ("more.pth" in str(read(tmp_path / "env", tmp_path).unread)) == doubted


def test_metadata_that_links_into_a_deleted_cache_is_named(tmp_path):
    folder = isolated_venv(tmp_path / "env") / LIBRARY / "alpha-1.0.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").symlink_to(tmp_path / "gone")
    assert "alpha" in str(read(tmp_path / "env", tmp_path).unread)


def test_a_version_of_thousands_of_digits_is_compared():
    assert Wanted("foo>1").allows("9" * 5000)
