"""What must be kept of an environment, since no index can give it back.

The rule is by elimination. A file may go if it is bytecode, or if it is what a package installed
and an index has that package. All else stays, and so does whatever cannot be read.
"""

import os
import stat
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from msgspec.structs import replace

from pyroost.locators.disk import syscalls
from pyroost.locators.disk.context import Context
from pyroost.locators.model.receipt import Receipt, SavedPackage
from pyroost.locators.model.record import SEEDS, is_within, normalised
from pyroost.locators.packages.files import (
    Contents,
    FileList,
    file_lists,
    is_as_installed,
    is_bytecode,
    is_listed_bytecode,
    is_pure,
    names_in,
    relative,
    wheel_tags,
)
from pyroost.locators.packages.reinstall import obstacle_to

_NOT_FROM_AN_INDEX = ("direct_url.json", "uv_build.json")
"""Installers leave these with what came from a URL or a folder, and with what they built."""


def with_own_files(receipt: Receipt, folder: str, context: Context) -> Receipt:
    """The receipt, with what to keep of ``folder``, which holds all that lay at its prefix.

    It also gains what a reinstall needs to prove itself, and to give the other files their modes.
    """
    folder = context.disk.real(folder)
    tree = read_tree(folder)
    replaceable: set[str] = set()
    differing: set[str] = set()
    lists = from_an_index(receipt, folder, context)
    for each in lists.values():
        record = each.metadata if each.is_conda else os.path.join(each.metadata, "RECORD")
        replaceable |= {record, *each.files}
        differing |= {
            path
            for path, listed in each.files.items()
            if path != record
            and not stat.S_ISDIR(tree.get(path, 0))
            and is_within(path, folder)
            and not is_listed_bytecode(path, each)
            and not (path in tree and is_as_installed(path, listed))
        }
    own = _own_paths(folder, tree, replaceable - differing)
    deleted = sorted(relative(path, folder) for path in differing if path not in tree)
    receipt = replace(receipt, own=tuple(relative(p, folder) for p in own), deleted=tuple(deleted))
    is_left_out = among([*(receipt.own or ()), *deleted])
    packages, described = [], set()
    for package in receipt.packages:
        if listing := lists.get(package):
            contents = Contents(listing, folder, is_left_out, context)
            described.update(contents.paths)
            package = _with_digests(package, listing, contents, context)
        packages.append(package)
    modes = {
        relative(path, folder): stat.S_IMODE(mode)
        for path, mode in tree.items()
        if (stat.S_ISDIR(mode) or (stat.S_ISREG(mode) and path in replaceable))
        and not (path == folder or path in described or "__pycache__" in path)
        and stat.S_IMODE(mode) != usual_mode(path, mode, tree[os.path.dirname(path)])
        and not is_left_out(relative(path, folder))
    }
    return replace(receipt, packages=tuple(packages), modes=modes)


def from_an_index(receipt: Receipt, folder: str, context: Context) -> dict[SavedPackage, FileList]:
    """The receipt's packages that an index can give back, with their lists. It hashes nothing."""
    lists = file_lists(folder, context)
    counts = Counter((each.is_conda, each.name) for each in lists)
    by_name = {(each.is_conda, each.name): each for each in lists}
    found = {}
    for package in receipt.packages:
        key = (package.source == "conda", package.name)
        if counts[key] != 1 or obstacle_to(package, receipt.prefix, context):
            continue
        listing = by_name[key]
        if listing.is_conda:
            is_remote = (package.url or "").startswith(("https://", "http://"))
            is_wanted = is_remote and listing.url == package.url and bool(listing.archive_hash)
        else:
            is_wanted = _is_published_wheel(package, listing, receipt, context)
        if is_wanted:
            found[package] = listing
    return found


def among(entries: Collection[str]) -> Callable[[str], bool]:
    """A test for whether a relative path is one of ``entries``, or lies under one."""
    known = frozenset(entries)

    def is_among(path: str) -> bool:
        while path and path not in known:
            path = path.rpartition("/")[0]
        return bool(path)

    return is_among


def usual_mode(path: str, mode: int, folders_mode: int) -> int:
    """The mode that follows from its folder's, for a folder, a launcher or a file of metadata."""
    if stat.S_ISDIR(mode):
        return stat.S_IMODE(folders_mode)
    is_launcher = os.path.basename(os.path.dirname(path)) in ("bin", "Scripts")
    return folders_mode & (0o777 if is_launcher else 0o666)


def read_tree(folder: str) -> dict[str, int]:
    """The mode of every path, parents first. A folder that cannot be read looks empty."""
    tree, waiting = {folder: os.lstat(folder).st_mode}, [folder]
    while waiting:
        parent = waiting.pop()
        with suppress(OSError):
            paths = [os.path.join(parent, name) for name in syscalls.list_folder_quietly(parent)[1]]
            found = {path: os.lstat(path).st_mode for path in paths}
            tree |= found
            waiting += [path for path, mode in found.items() if stat.S_ISDIR(mode)]
    return tree


def _is_published_wheel(
    package: SavedPackage, listing: FileList, receipt: Receipt, context: Context
) -> bool:
    if package.url or package.editable or "+" in package.version or package.version == "0.0.0":
        return False
    if any(name in _NOT_FROM_AN_INDEX for name in names_in(listing.metadata, context)):
        return False
    if package.name in SEEDS and (receipt.base_executable or "").startswith("/usr/bin/"):
        return False  # a distribution patches them, and keeps their versions
    # An index takes only manylinux and musllinux, so a plain linux wheel was built here.
    if any("-linux_" in tag for tag in wheel_tags(listing, context)):
        return False
    if package.name in context.cached(_built_by_pip, package.version):
        return False
    return any(listed.hash for listed in listing.files.values())


def _built_by_pip(version: str, context: Context) -> set[str]:
    """The names of what pip built from source at this version. Only its cache tells."""
    wheels = context.cached(_pips_wheels)
    return {normalised(name) for name, built, *_ in wheels if built == version}


def _pips_wheels(context: Context) -> list[list[str]]:
    caches = [
        context.variable_path("PIP_CACHE_DIR"),
        os.path.join(context.variable_path("XDG_CACHE_HOME") or context.in_home(".cache"), "pip"),
        context.in_home("Library", "Caches", "pip"),
        context.in_home("AppData", "Local", "pip", "Cache"),
    ]
    paths = [os.path.join(cache, "wheels") for cache in caches if cache]
    for _ in range(5):  # four folders spell the hash of the source's URL
        paths = [os.path.join(path, name) for path in paths for name in names_in(path, context)]
    names = [os.path.basename(path) for path in paths if path.endswith(".whl")]
    return [name.split("-") for name in names if "-" in name]


def _with_digests(
    package: SavedPackage, listing: FileList, contents: Contents, context: Context
) -> SavedPackage:
    package = replace(package, modes=contents.modes())
    if listing.is_conda:
        return replace(package, digest=listing.archive_hash)
    pure = is_pure(listing, context)
    return replace(package, digest=contents.digest(), outline=contents.outline(), pure=pure)


def _own_paths(folder: str, tree: dict[str, int], replaceable: set[str]) -> list[str]:
    """All but bytecode and ``replaceable``, in as few entries as can say so."""
    going = {
        path
        for path, mode in tree.items()
        if not stat.S_ISDIR(mode) and (path in replaceable or is_bytecode(path, tree.__contains__))
    }
    thinned = {folder}
    for path in going:
        thinned.update(_folders_above(path, thinned))
    going |= thinned
    return sorted(path for path in tree if path not in going and os.path.dirname(path) in thinned)


def _folders_above(path: str, known: set[str]) -> Iterator[str]:
    while (path := os.path.dirname(path)) not in known:
        yield path
