"""A conda channel on this machine, with a small real Python and one package for it."""

import hashlib
import io
import json
import platform
import tarfile
from pathlib import Path

from tests.repairing.index import PROGRAM
from tests.support.trees import write

SUBDIR = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}.get(platform.machine())
_LEFT_OUT = {
    *("__pycache__", "site-packages", "test", "idlelib", "tkinter", "turtledemo", "lib2to3"),
    *("ensurepip", "pydoc_data", "unittest", "asyncio", "multiprocessing", "xml"),
}
_EXTENSIONS = ("_struct", "math", "select", "_posixsubprocess", "binascii", "_csv", "_random")
_EXTENSIONS += ("_sha2", "_opcode", "_bisect", "array", "_socket", "_datetime", "zlib")


def build_channel(folder, python, micromamba):
    """``python`` is the zoo's record of a 3.12."""
    source, files = Path(python["prefix"]), {}
    for path in (source / "lib/python3.12").rglob("*"):
        wanted = path.suffix == ".py" or path.name.partition(".")[0] in _EXTENSIONS
        if wanted and path.is_file() and _LEFT_OUT.isdisjoint(path.relative_to(source).parts):
            files[str(path.relative_to(source))] = path.read_bytes()
    files["bin/python"] = (source / "bin/python3.12").read_bytes()
    records = dict([_package(folder / SUBDIR, "python", python["version"], files)])
    records |= [_package(folder / SUBDIR, "pip", "1", {})]  # conda wants one beside any Python
    wrapper = f'#!/bin/sh\nexec {micromamba} "$@"\n'.encode()
    records |= [_package(folder / SUBDIR, "micromamba", "1", {"bin/micromamba": wrapper})]
    for version in "12":
        program = PROGRAM.format(label=repr(f"hello=={version}")) + "main()\n"
        command = f'#!/bin/sh\nexec "${{0%/*}}/python" -c "{program}"\n'.encode()
        records |= [_package(folder / SUBDIR, "hello", version, {"bin/hello": command})]
    for subdir, packages in ((SUBDIR, records), ("noarch", {})):
        listing = {"info": {"subdir": subdir}, "packages": packages}
        write(folder / subdir / "repodata.json", json.dumps(listing))


def _package(folder, name, version, files):
    record = {"name": name, "version": version, "build": "0", "build_number": 0}
    record |= {"depends": [], "subdir": SUBDIR}
    paths = [
        {"_path": path, "path_type": "hardlink", "size_in_bytes": len(data)}
        | {"sha256": hashlib.sha256(data).hexdigest()}
        for path, data in files.items()
    ]
    files = files | {
        "info/index.json": json.dumps(record).encode(),
        "info/files": "".join(f"{path}\n" for path in files).encode(),
        "info/paths.json": json.dumps({"paths_version": 1, "paths": paths}).encode(),
    }
    archive = write(folder / f"{name}-{version}-0.tar.bz2")
    with tarfile.open(archive, "w:bz2", compresslevel=1) as tar:
        for path, data in files.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(data), 0o755 if path.startswith("bin/") else 0o644
            tar.addfile(entry, io.BytesIO(data))
    data = archive.read_bytes()
    digests = {kind: hashlib.new(kind, data).hexdigest() for kind in ("md5", "sha256")}
    return archive.name, record | digests | {"size": len(data)}
