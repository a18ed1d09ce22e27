"""What is kept of an environment when the trash is emptied."""

import base64
import hashlib
import json
import os

import pytest

from pyroost.locators.model.receipt import Receipt, SavedPackage
from pyroost.locators.packages.files import listed_sizes
from pyroost.locators.packages.keeping import among, with_own_files
from tests.support.inprocess import call, context_for
from tests.support.trees import link, write

SITE = "lib/python3.12/site-packages"
FILES = {"ocr/__init__.py": "LIMIT = 1\n", "ocr/engine.py": "", "../../../bin/tool": "#!/bin/sh\n"}


def install(tree, version="1", files=FILES, tag="py3-none-any", **metadata):
    info = f"ocr-{version}.dist-info"
    record = f"{info}/RECORD,,\nocr/__pycache__/engine.cpython-312.pyc,,\n"
    described = {
        f"{info}/{name}": text for name, text in {"WHEEL": f"Tag: {tag}", **metadata}.items()
    }
    for name, text in (files | described).items():
        write(os.path.normpath(tree / SITE / name), text)
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode()
        record += f"{name},sha256={digest.rstrip('=')},{len(text)}\n"
    write(tree / SITE / info / "RECORD", record)


def examined(tree, *packages):
    packages = packages or (SavedPackage("ocr", "1"),)
    receipt = Receipt(saved="", id="a", prefix="/was/here", kind="venv", packages=packages)
    return call(with_own_files, receipt, str(tree), context_for(tree.parent))


@pytest.fixture
def tree(tmp_path):
    return tmp_path.resolve() / "tree"


def test_only_what_differs_or_is_unlisted_is_kept(tree):
    install(tree)
    write(tree / SITE / "ocr/__pycache__/__init__.cpython-312.pyc")
    assert examined(tree).own == ()
    edited = tree / SITE / "ocr/__init__.py"
    before = edited.stat()
    write(edited, "LIMIT = 9\n")
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    (tree / SITE / "ocr/engine.py").unlink()
    write(tree / SITE / "ocr/models/a/tuned.bin")
    write(tree / SITE / "sourceless.pyc")
    link(tree / "data", "/elsewhere")
    (tree / "empty").mkdir()
    os.mkfifo(tree / "pipe")
    receipt = examined(tree)
    in_site = [f"{SITE}/{name}" for name in ("ocr/__init__.py", "ocr/models", "sourceless.pyc")]
    assert receipt.own == ("data", "empty", *in_site, "pipe")
    assert receipt.deleted == (f"{SITE}/ocr/engine.py",)


@pytest.mark.parametrize(
    ("package", "how"),
    [
        (SavedPackage("ocr", "1", url="file:///src/ocr"), {}),
        (SavedPackage("ocr", "1"), {"direct_url.json": "{}"}),
        (SavedPackage("ocr", "1"), {"uv_build.json": "{}"}),
        (SavedPackage("ocr", "1"), {"tag": "cp312-cp312-linux_x86_64"}),
        (SavedPackage("ocr", "1+gpu"), {"version": "1+gpu"}),
        (SavedPackage("ocr", "0.0.0"), {"version": "0.0.0"}),
        (SavedPackage("other", "1"), {}),
    ],
)
def test_a_package_that_no_index_can_give_back_is_kept_whole(tree, package, how):
    install(tree, **how)
    receipt = examined(tree, package)
    assert (receipt.own, receipt.packages[0].digest) == (("bin", "lib"), None)


def test_so_is_one_that_pip_built_or_that_has_stale_metadata(tree):
    install(tree)
    built = write(tree.parent / "home/.cache/pip/wheels/a/b/c/d/ocr-1-py3-none-any.whl")
    assert examined(tree).own == ("bin", "lib")
    built.unlink()
    install(tree, "2")
    assert examined(tree).own == ("bin", "lib")


def test_a_digest_follows_the_code_and_not_the_installer(tree):
    def digest(name, files, **metadata):
        install(tree / name, files=FILES | files, **metadata)
        return examined(tree / name).packages[0].digest

    reworded = {"../../../bin/tool": "#!/another/python\n"}
    assert digest("a", {}, INSTALLER="pip") == digest("b", reworded, INSTALLER="uv")
    assert digest("c", {"ocr/engine.py": "#"}) != digest("d", {}) != digest("e", {"evil.pth": ""})


def test_condas_record_stands_in_for_the_wheels(tree):
    install(tree, files={"ocr.py": "as built"})
    write(tree / SITE / "ocr.py", "relocated")
    files = sorted(str(p.relative_to(tree)) for p in tree.rglob("*") if p.is_file())
    paths = [
        {"_path": name.removeprefix("lib/python3.12/"), "sha256": "0", "size_in_bytes": 3}
        | {"sha256_in_prefix": hashlib.sha256((tree / name).read_bytes()).hexdigest()}
        for name in files
    ]
    url = "https://example.invalid/ocr-1-0.conda"
    record = {
        "name": "ocr",
        "url": url,
        "md5": "ab",
        "files": files,
        "paths_data": {"paths": paths},
    }
    write(tree / "conda-meta/ocr-1-0.json", json.dumps(record))
    receipt = examined(tree, SavedPackage("ocr", "1", "conda", url))
    assert (receipt.own, receipt.packages[0].digest) == ((), "ab")
    assert call(listed_sizes, str(tree), context_for(tree.parent))[f"{tree}/{SITE}/ocr.py"] == 3
    write(tree / "conda-meta/ocr-1-0.json", json.dumps(record | {"url": url + "?token=x"}))
    assert examined(tree, SavedPackage("ocr", "1", "conda", url)).own == ("conda-meta", "lib")


def test_an_eggs_list_is_read_and_a_damaged_one_keeps_its_files(tree):
    write(tree / SITE / "m-1-py3.12.egg-info/installed-files.txt", "../m.py\r\n")
    write(tree / SITE / "ocr-1.dist-info/RECORD", b"\xff\0,md0=a,9e9\n,,\nocr.py,shake_128=a,\n")
    write(tree / SITE / "ocr.py")
    assert f"{tree}/{SITE}/m.py" in call(listed_sizes, str(tree), context_for(tree.parent))
    assert among(examined(tree).own)(f"{SITE}/ocr.py")
