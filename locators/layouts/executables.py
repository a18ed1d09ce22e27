"""What a program's own file says: its architecture, and whether it can start here.

Nothing is run. For a Linux program, that includes the loader and the libraries that it needs
before its first instruction.
"""

import errno
import os
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from pyroost.locators.disk.calls import PathBlocked
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.reader import Reader
from pyroost.locators.disk.syscalls import may_execute, opened, read_part
from pyroost.locators.layouts.shebang import shebang_in
from pyroost.locators.model.record import Problem

_LOAD, _DYNAMIC, _INTERP = 1, 2, 3
_NEEDED, _STRTAB, _RPATH, _RUNPATH = 1, 5, 15, 29
_MAX_NEEDED = 64
_OWN_LIBRARIES = ("libpython", "libpypy")
_LOADER_CACHE = "/etc/ld.so.cache"
_USUAL_FOLDERS = ("/lib", "/usr/lib", "/lib64", "/usr/lib64", "/usr/local/lib")
# Their loaders search places of their own, and not the system's cache.
_STORES = ("/nix/", "/gnu/", "/cvmfs/")

_ELF_MACHINES = {
    3: "x86", 8: "mips", 20: "ppc", 21: "ppc64", 22: "s390x", 40: "arm",
    62: "x86_64", 183: "aarch64", 243: "riscv64", 258: "loongarch64",
}  # fmt: skip
_MACH_O_MACHINES = {7: "x86", 0x01000007: "x86_64", 0x0100000C: "aarch64"}
_PE_MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "aarch64"}
_SPELLINGS = {
    "amd64": "x86_64", "arm64": "aarch64", "i386": "x86", "i686": "x86",
    "armv6l": "arm", "armv7l": "arm", "armv8l": "arm", "ppc64le": "ppc64", "mips64": "mips",
}  # fmt: skip
_ALSO_RUNS = {("x86_64", "x86"), ("aarch64", "arm"), ("ppc64", "ppc")}


class Linkage(Struct, frozen=True):
    """The parts of an ELF file's headers that the kernel and the loader act on."""

    whole: bool = True
    """The file is as long as its headers say."""
    loader: str | None = None
    needed: tuple[str, ...] = ()
    search_path: tuple[str, ...] = ()
    """Where it says that its libraries are. ``$ORIGIN`` is its own folder."""


class Executable(Struct, frozen=True):
    """What a program's own file tells, without running it."""

    native: bool = False
    """Machine code, rather than a script."""
    arch: str | None = None
    problem: Problem | None = None
    linkage: Linkage | None = None


def inspect_program(real: str, context: Context) -> Executable:
    """Describe the regular file at ``real``, with the reason if it cannot be started."""
    status = context.disk.status(real)
    if status is None:
        return Executable(problem=unresponsive(real))
    try:
        program = _from_head(real, context.disk.read_head(real), context)
    except PathBlocked:
        return Executable(problem=unresponsive(real))
    except OSError:  # a program may be executable without being readable
        program = Executable()
    is_foreign = program.problem is not None and program.problem.code == "wrong-platform"
    if os.name != "posix" or is_foreign:  # which often arrives without its permissions
        return program
    if not status.st_mode & 0o111:
        return replace(program, problem=Problem("not-executable", f"{real} is not executable"))
    with suppress(OSError):
        if not context.disk.memo.once(context.disk.call, may_execute, real):
            message = f"{real} may not be run by this user, or from its mount"
            return replace(program, problem=Problem("not-executable", message))
    return program


def mentions(script: str, paths: Iterable[str], context: Context) -> bool:
    """Whether the start of ``script`` spells out any of ``paths``."""
    try:
        head = context.disk.read_head(script)
    except OSError:
        return False
    return any(os.fsencode(path) in head for path in paths)


def normal_arch(machine: str) -> str | None:
    """Our one spelling of a machine's name: ``AMD64`` gives ``x86_64``."""
    return _SPELLINGS.get(machine.lower(), machine.lower()) or None


def unresponsive(path: str) -> Problem:
    return Problem("unresponsive", f"no answer from {path}")


def _from_head(real: str, head: bytes, context: Context) -> Executable:
    if shebang := shebang_in(head):
        return Executable(problem=_shebang_problem(real, shebang.program, context))
    if head.startswith(b"\x7fELF"):
        return _from_elf(real, head, context)
    if head.startswith(b"MZ"):
        at = int.from_bytes(head[60:64], "little") + 4
        arch = _PE_MACHINES.get(int.from_bytes(head[at : at + 2], "little"))
        return Executable(True, arch, None if context.windows else _foreign(real, "Windows"))
    if head.startswith((b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")):
        arch = _MACH_O_MACHINES.get(int.from_bytes(head[4:8], "little"))
    elif head.startswith(b"\xca\xfe\xba\xbe"):  # a universal binary runs as the machine does
        arch = normal_arch(context.machine)
    elif context.windows:  # which goes by the name, and has batch files
        return Executable()
    else:
        # Some archives and shared folders turn a link into a small file that holds its target.
        fault = "is neither a program nor a script" if head else "is empty"
        return Executable(problem=Problem("not-a-program", f"{real} {fault}"))
    return Executable(True, arch, None if context.macos else _foreign(real, "macOS"))


def _from_elf(real: str, head: bytes, context: Context) -> Executable:
    number = int.from_bytes(head[18:20], "big" if head[5:6] == b"\x02" else "little")
    arch = _ELF_MACHINES.get(number, f"ELF machine {number}")
    if sys.platform in ("darwin", "win32"):
        return Executable(True, arch, _foreign(real, "Linux"))
    problem = _architecture_problem(real, arch, context)
    linkage = None if problem else context.disk.memo.once(context.disk.call, read_linkage, real)
    if linkage:
        problem = linkage_problem(real, linkage, context)
    return Executable(True, arch, problem, linkage)


def _foreign(real: str, system: str) -> Problem:
    return Problem("wrong-platform", f"{real} is a program for {system}")


def _shebang_problem(real: str, target: str, context: Context) -> Problem | None:
    kind = context.disk.kind(target) if os.path.isabs(target) else "missing"
    if kind == "file":
        return None
    if kind == "unknown":
        return unresponsive(target)
    return Problem("shebang-missing", f"{real} needs {target!r}, which does not exist")


def _architecture_problem(real: str, arch: str, context: Context) -> Problem | None:
    machine = normal_arch(context.machine)
    if machine not in _ELF_MACHINES.values() or arch == machine or (machine, arch) in _ALSO_RUNS:
        return None
    return Problem("wrong-architecture", f"{real} is built for {arch}; this machine is {machine}")


class _Segment(Struct, frozen=True):
    """One entry of an ELF file's program headers."""

    kind: int
    offset: int
    address: int
    size: int


def read_linkage(path: str) -> Linkage | None:
    """Read an ELF file's headers, for ``Reader.call``. ``None`` if they make no sense to us."""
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
    """What the loader would certainly miss. The libraries' own needs are not followed."""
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
    cache = context.disk.memo.once(_loader_cache, context.disk)
    knows_the_system = cache and "musl" not in loader and not loader.startswith(_STORES)
    system = (os.path.dirname(loader), *_USUAL_FOLDERS)
    for name in linkage.needed:
        if context.disk.memo.once(_is_cached, name, context.disk):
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
    return b"/%b\0" % os.fsencode(library) in disk.memo.once(_loader_cache, disk)


def _loader_cache(disk: Reader) -> bytes:
    try:
        return disk.read_bytes(_LOADER_CACHE)
    except OSError:
        return b""
