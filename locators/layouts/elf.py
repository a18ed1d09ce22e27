"""What a Linux program needs before its first instruction runs, and whether that is there."""

import errno
import os
import struct
from collections.abc import Iterator

from msgspec import Struct

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.reader import Reader
from pyroost.locators.disk.syscalls import opened, read_part
from pyroost.locators.model.record import Problem

_LOAD, _DYNAMIC, _INTERP = 1, 2, 3
_NEEDED, _STRTAB, _RPATH, _RUNPATH = 1, 5, 15, 29
_MAX_NEEDED = 64
_OWN_LIBRARIES = ("libpython", "libpypy")
_LOADER_CACHE = "/etc/ld.so.cache"
_USUAL_FOLDERS = ("/lib", "/usr/lib", "/lib64", "/usr/lib64", "/usr/local/lib")
# Their loaders search places of their own, and not the system's cache.
_STORES = ("/nix/", "/gnu/", "/cvmfs/")


class Linkage(Struct, frozen=True):
    """The parts of an ELF file's headers that the kernel and the loader act on."""

    whole: bool = True
    """The file is as long as its headers say."""
    loader: str | None = None
    needed: tuple[str, ...] = ()
    search_path: tuple[str, ...] = ()
    """Where it says that its libraries are. ``$ORIGIN`` is its own folder."""


class _Segment(Struct, frozen=True):
    kind: int
    offset: int
    address: int
    size: int


def read_linkage(path: str) -> Linkage | None:
    """For ``Reader.call``. ``None`` if the headers make no sense to us."""
    with opened(path) as descriptor:
        try:
            return _parse(descriptor)
        except (struct.error, LookupError, OverflowError):
            return None
        except OSError as error:
            if error.errno != errno.EINVAL:  # an offset that no file could have
                raise
            return None


def _parse(descriptor: int) -> Linkage:
    def text_at(offset: int) -> str:
        return os.fsdecode(read_part(descriptor, offset).partition(b"\0")[0])

    head = read_part(descriptor, 0)
    order, wide = ">" if head[5] == 2 else "<", head[4] == 2
    start, step, count = struct.unpack_from(order + ("32xQ14xHH" if wide else "28xI10xHH"), head)
    table, shape = read_part(descriptor, start), order + ("I4xQQ8xQ" if wide else "III4xI")
    segments = [_Segment(*struct.unpack_from(shape, table, n * step)) for n in range(count)]
    loaded = [each for each in segments if each.kind == _LOAD]
    if max((each.offset + each.size for each in loaded), default=0) > os.fstat(descriptor).st_size:
        return Linkage(whole=False)
    by_kind = {each.kind: each for each in segments}
    if _INTERP not in by_kind:  # it is linked statically
        return Linkage()

    dynamic = by_kind[_DYNAMIC]
    table = read_part(descriptor, dynamic.offset)[: dynamic.size]
    entries = list(struct.iter_unpack(order + ("qQ" if wide else "iI"), table))
    values = dict(entries)
    holders = [s for s in loaded if s.address <= values[_STRTAB] < s.address + s.size]
    strings = values[_STRTAB] - holders[0].address + holders[0].offset
    needed = [value for tag, value in entries if tag == _NEEDED][:_MAX_NEEDED]
    search_path = values.get(_RUNPATH, values.get(_RPATH))
    return Linkage(
        loader=text_at(by_kind[_INTERP].offset),
        needed=tuple(text_at(strings + each) for each in needed),
        search_path=() if search_path is None else tuple(text_at(strings + search_path).split(":")),
    )


def linkage_problem(real: str, linkage: Linkage, context: Context) -> Problem | None:
    """Only what is certainly missing counts. The libraries' own needs are not followed."""
    if not linkage.whole:
        return Problem("not-a-program", f"{real} is cut short")
    if linkage.loader is None or not os.path.isabs(linkage.loader):
        return None
    if context.disk.kind(linkage.loader) == "missing":
        message = f"{real} needs the loader {linkage.loader}, which this system does not have"
        return Problem("library-missing", message)
    if name := next(_missing_libraries(real, linkage, context), None):
        folder = unsearched_folder(real, linkage, context)
        fault = f"is not found unless LD_LIBRARY_PATH has {folder}" if folder else "cannot be found"
        return Problem("library-missing", f"{real} needs {name}, which {fault}")
    return None


def unsearched_folder(real: str, linkage: Linkage, context: Context) -> str | None:
    """The folder of its own installation that holds a library which the loader does not find.

    Such a Python is whole. On a cluster, loading its module puts that folder on the library path.
    """
    prefix = os.path.dirname(os.path.dirname(real))
    for name in _missing_libraries(real, linkage, context):
        for folder in (f"{prefix}/lib", f"{prefix}/lib64"):
            if "/" not in name and context.disk.is_file(f"{folder}/{name}"):
                return folder
    return None


def _missing_libraries(real: str, linkage: Linkage, context: Context) -> Iterator[str]:
    if linkage.loader is None:
        return
    loader = context.disk.real(linkage.loader)
    cache = context.disk.once(_loader_cache, context.disk)
    knows_the_system = cache and "musl" not in loader and not loader.startswith(_STORES)
    system = (os.path.dirname(loader), *_USUAL_FOLDERS)
    for name in linkage.needed:
        if context.disk.once(_is_cached, name, context.disk):
            continue
        if knows_the_system or name.rpartition("/")[2].startswith(_OWN_LIBRARIES):
            places = _places(name, real, linkage, context, system)
            if all(context.disk.kind(each) == "missing" for each in places):
                yield name


def own_library(real: str, linkage: Linkage, context: Context) -> str | None:
    """The real path of the ``libpython`` that it would load, unless that is the system's."""
    for name in linkage.needed:
        if name.rpartition("/")[2].startswith(_OWN_LIBRARIES):
            for path in _places(name, real, linkage, context):
                if context.disk.is_file(path):
                    return context.disk.real(path)
    return None


def _places(
    name: str, real: str, linkage: Linkage, context: Context, system: tuple[str, ...] = ()
) -> list[str]:
    chosen = (context.variable("LD_LIBRARY_PATH") or "").split(":")
    folders = (*linkage.search_path, *chosen, *system)
    paths = [name] if "/" in name else [f"{folder}/{name}" for folder in folders if folder]
    origin = os.path.dirname(real)
    paths = [path.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for path in paths]
    return [path for path in paths if os.path.isabs(path)]


def _is_cached(library: str, disk: Reader) -> bool:
    return b"/%b\0" % os.fsencode(library) in disk.once(_loader_cache, disk)


def _loader_cache(disk: Reader) -> bytes:
    try:
        return disk.read_bytes(_LOADER_CACHE)
    except OSError:
        return b""
