"""Put an environment together from what was kept of it and from what is installed again.

The kept files go first. An installer then fills a staging folder that no Python looks in, and a
package leaves that only once it has matched its digest. So nothing of it runs before then.
These are a plan's steps. The old tree is only read.
"""

import os
import re
import shlex
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.change.files import delete
from pyroost.actors.change.steps import current_call
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.interpreters import python_names
from pyroost.locators.layouts.pyvenv import CONFIG
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.receipt import Receipt, SavedPackage
from pyroost.locators.model.record import is_within, normalised
from pyroost.locators.packages.files import (
    Contents,
    FileList,
    file_lists,
    is_as_installed,
    is_listed_bytecode,
    is_pure,
    relative,
)
from pyroost.locators.packages.keeping import among, read_tree, usual_mode, with_own_files
from pyroost.locators.packages.reinstall import staging_folder
from pyroost.supervision import wire

_SCRIPTS = ("bin", "Scripts")
_OF_A_BUILD = re.compile(r"/([^/-]+)-[^/]*(?:\.virtualenv|\.dist-info/(?:INSTALLER|WHEEL))$")
_MAX_SCRIPT_SIZE = 1 << 20


class Assembly(Struct, frozen=True, kw_only=True):
    """One reinstall. Its steps share it through a file in the staging folder."""

    receipt: Receipt
    tree: str | None
    """The folder with the old files. If that is the prefix itself, the plan moves it aside."""
    as_it_was: bool
    """Its Python is to stay the same, so the old links and ``pyvenv.cfg`` are put back too."""
    same_wheels: bool
    """Its Python takes the wheels that the old one did."""
    remade: tuple[SavedPackage, ...] = ()
    """Packages that were kept whole, and yet have to be installed again."""
    libraries: tuple[str, str] = ("", "")
    """Its old folder under ``lib``, and its new one."""
    former: str | None = None
    """Where it was made, if it has been moved."""
    superseded: frozenset[str] = frozenset()
    """Kept files that are not carried over, since their package is installed again."""

    def moved(self, name: str) -> str:
        """Where what had this relative path belongs now."""
        old, new = self.libraries
        return re.sub(rf"^(lib(?:64)?/){re.escape(old)}(?=/site-packages|$)", rf"\g<1>{new}", name)


def prepare(context: Context, assembly: Assembly) -> None:
    """Examine the old tree if that is still to be done, and make the staging folder."""
    receipt = assembly.receipt
    if assembly.tree == receipt.prefix:
        assembly = replace(assembly, tree=current_call.get().asides[receipt.prefix])
    if assembly.tree:
        if receipt.own is None:
            assembly = replace(assembly, receipt=with_own_files(receipt, assembly.tree, context))
        assembly = _with_remade(assembly, context)
    os.makedirs(receipt.prefix, exist_ok=True)
    os.mkdir(folder := staging_folder(receipt.prefix), 0o700)
    with open(os.path.join(folder, "assembly.json"), "wb") as file:
        file.write(wire.encode(assembly))


def put_back_conda_packages(context: Context, prefix: str) -> None:
    """Those that were kept whole, which the others may need: conda runs Python to link some."""
    assembly = _assembly_at(prefix)
    os.makedirs(meta := os.path.join(prefix, "conda-meta"), exist_ok=True)
    open(os.path.join(meta, "history"), "ab").close()  # by which conda knows an environment
    if tree := assembly.tree:
        kept = dict(_kept_paths(assembly))
        for package in file_lists(tree, context, []):
            if relative(package.metadata, tree) in kept:
                for path in (package.metadata, *package.files):
                    if (name := relative(path, tree)) in kept and not stat.S_ISDIR(kept[name]):
                        _copy(path, os.path.join(prefix, name), may_link=False)


def put_back(_: Context, prefix: str, may_link: bool) -> None:
    """Carry the kept files over. They may be linked only if the old tree is then deleted."""
    assembly = _assembly_at(prefix)
    assert assembly.tree
    for name, mode in _kept_paths(assembly):
        source, target = (
            os.path.join(assembly.tree, name),
            os.path.join(prefix, assembly.moved(name)),
        )
        if not assembly.as_it_was and _gives_way(name, mode, target, assembly):
            continue
        if stat.S_ISDIR(mode):
            os.makedirs(target, exist_ok=True)
        elif (script := _rewritten_script(name, source, assembly)) is None:
            _copy(source, target, may_link=may_link)
        else:
            _copy(source, target, may_link=False)
            with open(target, "wb") as file:
                file.write(script)


def admit(context: Context, prefix: str, packages: tuple[SavedPackage, ...]) -> None:
    """Move packages from the staging folder into the environment, if all match their digests."""
    assembly, staged = _assembly_at(prefix), staged_prefix(prefix)
    receipt = assembly.receipt
    saved = {each.name: each for each in receipt.packages if each.source == "python"}
    lists = {each.name: each for each in file_lists(staged, context)}
    is_deleted = among([assembly.moved(name) for name in receipt.deleted])
    is_left_out = among([assembly.moved(name) for name in (*(receipt.own or ()), *receipt.deleted)])
    remade = {each.name for each in assembly.remade}

    def is_altered(name: str) -> bool:
        """For a package that was kept whole, only the user's changes have been put back."""
        return is_deleted(name) or os.path.lexists(os.path.join(prefix, name))

    paths, faults = [], []
    for package in packages:
        if (listing := lists.get(package.name)) is None:
            faults.append(f"{package.name} would be missing")
            continue
        skips = is_altered if package.name in remade else is_left_out
        contents = Contents(listing, staged, skips, context)
        expected = saved[package.name]
        if package.version and not _matches(expected, listing, contents, assembly, context):
            faults.append(
                f"the {package.name} {package.version} that was fetched is not the one that it had:"
                " point the installer at the index that it first came from"
            )
        unchecked = {*Contents(listing, staged, among(()), context).paths} - {*contents.paths}
        paths += [
            path
            for path in listing.files
            if is_within(path, staged)
            and not (path in unchecked or is_listed_bytecode(path, listing))
            and not is_deleted(relative(path, staged))
        ]
    if faults:
        raise BadInput("; ".join(faults), "check-failed")
    for path in paths:
        target = prefix + path.removeprefix(staged)
        if os.path.isfile(path) and not os.path.lexists(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.rename(path, target)
    delete(staged)


def finish(context: Context, prefix: str) -> None:
    """Delete the staging folder, and give what was installed the old modes and owner."""
    assembly = _assembly_at(prefix)
    delete(staging_folder(prefix))
    if assembly.tree is None:
        return
    receipt = assembly.receipt
    for name in receipt.deleted if assembly.as_it_was else ():
        # conda installs a package whole. But a link in place of its folder leads to others' files.
        folder = os.path.dirname(path := os.path.normpath(os.path.join(prefix, name)))
        if os.path.realpath(folder) == folder and not os.path.isdir(path):
            delete(path)
    old = {
        os.path.join(prefix, assembly.moved(relative(path, assembly.tree))).rstrip("/"): path
        for path, mode in read_tree(assembly.tree).items()
        if stat.S_ISDIR(mode)
    }
    kept = {os.path.join(prefix, assembly.moved(name)) for name, _ in _kept_paths(assembly)}
    modes = dict(_listed_modes(assembly, context)) if assembly.as_it_was else {}
    tree, top = read_tree(prefix), os.lstat(assembly.tree)
    settings = []
    for path, mode in tree.items():
        like = top
        if path in old and stat.S_ISDIR(mode):
            like = os.lstat(old[path])
            tree[path] = like.st_mode
        elif path in kept and assembly.as_it_was:
            continue
        elif path in modes:
            tree[path] = modes[path]
        elif assembly.as_it_was and "__pycache__" not in path:
            usual = usual_mode(path, mode, tree[os.path.dirname(path)])
            tree[path] = receipt.modes.get(relative(path, prefix), usual)
        settings.append((path, stat.S_IMODE(tree[path]), like))
    for path, mode, like in reversed(settings):  # a folder may become read-only
        _set(path, mode, like)


def staged_prefix(prefix: str) -> str:
    return os.path.join(staging_folder(prefix), "prefix")


def _assembly_at(prefix: str) -> Assembly:
    with open(os.path.join(staging_folder(prefix), "assembly.json"), "rb") as file:
        assembly: Assembly = wire.decode(file.read(), Assembly)
    return assembly


def _with_remade(assembly: Assembly, context: Context) -> Assembly:
    """Sort the files of such a package into the user's and its own, as for any other."""
    tree, receipt = str(assembly.tree), assembly.receipt
    remade = {(each.source == "conda", each.name) for each in assembly.remade}
    superseded, deleted, outlines = set(), set(receipt.deleted), {}
    for listing in file_lists(tree, context):
        if (listing.is_conda, listing.name) not in remade:
            continue
        names = {relative(path, tree): path for path in listing.files if is_within(path, tree)}
        altered = {
            name
            for name, path in names.items()
            if listing.files[path].hash and not is_as_installed(path, listing.files[path])
        }
        superseded |= names.keys() - altered | {relative(listing.metadata, tree)}
        deleted |= {name for name, path in names.items() if not os.path.lexists(path)}
        if not listing.is_conda and listing.files:
            contents = Contents(listing, tree, among(altered | deleted), context)
            outlines[listing.name] = contents.outline()
    if not assembly.same_wheels:  # what describes the old build must not describe the new
        fetched = {each.name for each in receipt.packages if each.digest}
        superseded |= {
            name
            for name in receipt.own or ()
            if (match := _OF_A_BUILD.search(name)) and normalised(match[1]) in fetched
        }
    packages = tuple(
        replace(each, outline=outlines.get(each.name, each.outline)) for each in receipt.packages
    )
    receipt = replace(receipt, packages=packages, deleted=tuple(deleted))
    return replace(assembly, receipt=receipt, superseded=frozenset(superseded))


def _matches(
    saved: SavedPackage, listing: FileList, contents: Contents, assembly: Assembly, context: Context
) -> bool:
    if saved.digest and (assembly.same_wheels or (saved.pure and is_pure(listing, context))):
        return contents.digest() == saved.digest
    return saved.outline in (None, contents.outline())


def _kept_paths(assembly: Assembly) -> Iterator[tuple[str, int]]:
    """Each one's relative path and mode, parents first."""
    tree, is_superseded = str(assembly.tree), among(assembly.superseded)
    is_own = among(assembly.receipt.own or ())
    for path, mode in read_tree(tree).items():
        if is_own(name := relative(path, tree)) and not is_superseded(name):
            yield name, mode


def _gives_way(name: str, mode: int, target: str, assembly: Assembly) -> bool:
    """Whether a kept path belongs to the old Python, or to an old build of a package."""
    folder, _, last = name.rpartition("/")
    if name == CONFIG or (folder in _SCRIPTS and python_names([last])):
        return os.path.lexists(target) or not assembly.same_wheels
    if assembly.receipt.base_executable is None:
        return False
    library = os.path.join(str(assembly.tree), "lib", assembly.libraries[0])
    if os.path.exists(os.path.join(library, "orig-prefix.txt")) and stat.S_ISLNK(mode):
        # virtualenv before 20 linked to its base's files.
        return name.startswith(("include/", "local/", "lib/")) and "/site-packages/" not in name
    if folder in _SCRIPTS and "ctivate" in last and not _is_plain(assembly):
        return os.path.lexists(target)
    return last.startswith("_virtualenv.") or (stat.S_ISLNK(mode) and os.path.lexists(target))


def _is_plain(assembly: Assembly) -> bool:
    """Whether its new path can take the place of its former one in a script, with no quoting."""
    prefix = assembly.receipt.prefix
    return assembly.former is None or shlex.quote(prefix) == prefix


def _rewritten_script(name: str, path: str, assembly: Assembly) -> bytes | None:
    """A script's new text, if it names the old Python or the former place."""
    if assembly.as_it_was or name.rpartition("/")[0] not in _SCRIPTS:
        return None
    status = os.lstat(path)
    if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_SCRIPT_SIZE:
        return None
    with open(path, "rb") as file:
        text = before = os.fsdecode(file.read())
    prefix, (old, new) = assembly.receipt.prefix, assembly.libraries
    if assembly.former:
        text = re.sub(re.escape(assembly.former) + r"(?![\w.-])", lambda _: prefix, text)
    if old != new:
        text = text.replace(f"{prefix}/bin/{old}", f"{prefix}/bin/python")
        text = text.replace(f"../lib/{old}/", f"../lib/{new}/")  # as in activate_this.py
    return None if text == before or "\0" in text else os.fsencode(text)


def _listed_modes(assembly: Assembly, context: Context) -> Iterator[tuple[str, int]]:
    receipt = assembly.receipt
    is_left_out = among([*(receipt.own or ()), *receipt.deleted])
    modes = {(each.source == "conda", each.name): each.modes for each in receipt.packages}
    for listing in file_lists(receipt.prefix, context):
        contents = Contents(listing, receipt.prefix, is_left_out, context)
        yield from (
            (path, os.lstat(path).st_mode) for path in contents.paths if os.path.exists(path)
        )
        yield from contents.with_modes(modes.get((listing.is_conda, listing.name), ""))


def _copy(source: str, target: str, *, may_link: bool) -> None:
    """Put a file or link in place of any other, with its mode, times and owner."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    delete(target)
    status = os.lstat(source)
    if may_link and not stat.S_ISLNK(status.st_mode):
        with suppress(OSError):
            return os.link(source, target)
    if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
        shutil.copy2(source, target, follow_symlinks=False)
        _set(target, stat.S_IMODE(status.st_mode), status)


def _set(path: str, mode: int, like: os.stat_result) -> None:
    """Give a path a mode, and as far as we may, the owner of ``like``."""
    status = os.lstat(path)
    is_link = stat.S_ISLNK(status.st_mode)
    owner = (like.st_uid, like.st_gid)
    if owner == (status.st_uid, status.st_gid) and (
        is_link or stat.S_IMODE(status.st_mode) == mode
    ):
        return
    if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:  # an installer's cache shares it
        os.replace(shutil.copy2(path, path + ".pyroost"), path)
    if hasattr(os, "lchown"):
        with suppress(PermissionError):
            os.lchown(path, *owner)
    if not is_link:
        os.chmod(path, mode)
