"""What the first bytes of an executable say about it."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from pyroost.locators.disk.calls import Unanswered
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.syscalls import may_execute
from pyroost.locators.layouts.elf import Linkage, linkage_problem, read_linkage
from pyroost.locators.model.record import Problem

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


class Executable(Struct, frozen=True):
    """What a program's own file tells, without running it."""

    native: bool = False
    """Machine code, rather than a script."""
    arch: str | None = None
    problem: Problem | None = None
    linkage: Linkage | None = None


def normal_arch(machine: str) -> str | None:
    return _SPELLINGS.get(machine.lower(), machine.lower()) or None


def unresponsive(path: str) -> Problem:
    return Problem("unresponsive", f"no answer from {path}")


def inspect_program(real: str, context: Context) -> Executable:
    """Describe the regular file at ``real``, with the reason if it cannot be started."""
    status = context.disk.status(real)
    if status is None:
        return Executable(problem=unresponsive(real))
    try:
        program = _from_head(real, context.disk.read_head(real), context)
    except Unanswered:
        return Executable(problem=unresponsive(real))
    except OSError:  # a program may be executable without being readable
        program = Executable()
    is_foreign = program.problem is not None and program.problem.code == "wrong-platform"
    if os.name != "posix" or is_foreign:  # which often arrives without its permissions
        return program
    if not status.st_mode & 0o111:
        return replace(program, problem=Problem("not-executable", f"{real} is not executable"))
    with suppress(OSError):
        if not context.disk.once(context.disk.call, may_execute, real):
            message = f"{real} may not be run by this user, or from its mount"
            return replace(program, problem=Problem("not-executable", message))
    return program


def _from_head(real: str, head: bytes, context: Context) -> Executable:
    if head.startswith(b"#!"):
        return Executable(problem=_shebang_problem(real, head, context))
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
    linkage = None if problem else context.disk.once(context.disk.call, read_linkage, real)
    if linkage:
        problem = linkage_problem(real, linkage, context)
    return Executable(True, arch, problem, linkage)


def _foreign(real: str, system: str) -> Problem:
    return Problem("wrong-platform", f"{real} is a program for {system}")


def mentions(script: str, paths: Iterable[str], context: Context) -> bool:
    """Whether the start of ``script`` spells out any of ``paths``."""
    try:
        head = context.disk.read_head(script)
    except OSError:
        return False
    return any(os.fsencode(path) in head for path in paths)


def _shebang_problem(real: str, head: bytes, context: Context) -> Problem | None:
    words = head[2:].partition(b"\n")[0].replace(b"\t", b" ").strip(b" ").split(b" ")
    target = os.fsdecode(words[0])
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
