"""Which processes are using an environment, so that nobody deletes it under them. No Trio.

A virtual environment's interpreter is a link, so the kernel's name for a process is that of the
base. What tells is how it was started: its first words, its folder and its variables.
Of another user's process only the words can be read.

A bind mount gives a prefix another path, as a container's volume does. On Linux each process's
mount table says which, and reading that touches no mount.
"""

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

How = Literal["runs", "active", "writes"]

_CLAUSES = {"runs": "is running from it", "active": "has it active", "writes": "is writing to it"}
_SCRIPT_FOLDERS = ("bin", "scripts")


class Usage(NamedTuple):
    """One process that uses a prefix. As text, it is a clause for a message."""

    pid: int
    name: str
    how: How

    def __str__(self) -> str:
        return f"process {self.pid} ({self.name}) {_CLAUSES[self.how]}"


class _Process(NamedTuple):
    """What is known of a running process, to tell whether it uses an environment."""

    pid: int
    name: str
    written: list[str]
    program: str
    words: list[str]
    folder: str
    variables: dict[str, str]
    mount_table: str = ""


class _Mount(NamedTuple):
    """It shows the folder ``root`` of a device at ``point``. Each path ends with a slash."""

    device: str
    root: str
    point: str


def processes_using(prefixes: Iterable[str], real: Callable[[str], str]) -> dict[str, list[Usage]]:
    """The other processes that use each of these real paths. An unused prefix is left out.

    ``real`` resolves the links in a path. Other processes' paths may lie on a dead mount, so the
    caller chooses how, and nothing else here touches a disk.
    """
    prefixes, own_mounts = list(prefixes), _mounts(_mount_table("self"))
    views: dict[str, tuple[dict[str, str], set[str]]] = {}
    found: dict[str, list[Usage]] = {}
    for process in _processes():
        if process.pid == os.getpid():
            continue
        if process.mount_table not in views:
            paths = _paths_to(prefixes, own_mounts, _mounts(process.mount_table))
            views[process.mount_table] = paths, {path.casefold() for path in paths}
        wanted, in_any_case = views[process.mount_table]
        used: dict[str, How] = {}
        for how, path in _paths_of(process, real):
            if in_any_case.isdisjoint(_upwards(path.casefold())):
                continue
            # On a disk that ignores case, even the kernel may give a path as it was typed.
            is_exact = not wanted.keys().isdisjoint(_upwards(os.path.normcase(path)))
            for folder in _upwards(os.path.normcase(path if is_exact else real(path))):
                if folder in wanted:
                    used.setdefault(wanted[folder], how)
        for prefix, how in used.items():
            found.setdefault(prefix, []).append(Usage(process.pid, process.name, how))
    return found


def _paths_of(process: _Process, real: Callable[[str], str]) -> Iterator[tuple[How, str]]:
    """The paths that tie a process to an environment, the most telling first."""
    yield "runs", process.program
    variables = process.variables
    # The second word is the script, if a shell or an interpreter was started for one.
    # A macOS framework build replaces the first, and keeps it in this variable.
    for word in (*process.words[:2], variables.get("__PYVENV_LAUNCHER__", "")):
        folder = os.path.dirname(os.path.join(process.folder, word))
        if os.path.dirname(word) and os.path.basename(folder).lower() in _SCRIPT_FOLDERS:
            yield from _spellings("runs", folder, real)
    active = [variables.get("VIRTUAL_ENV", ""), variables.get("CONDA_PREFIX", "")]
    if process.words and process.words[0].startswith("python"):  # images activate by PATH alone
        active.append(variables.get("PATH", "").partition(os.pathsep)[0])
    imported = variables.get("PYTHONPATH", "").split(os.pathsep)
    active += [os.path.join(process.folder, each) for each in imported if "site-packages" in each]
    for folder in active:
        yield from _spellings("active", folder, real)
    for path in process.written:
        yield "writes", path


def _spellings(how: How, path: str, real: Callable[[str], str]) -> Iterator[tuple[How, str]]:
    """A path stays relative if its process's folder is hidden, and then it tells nothing."""
    if os.path.isabs(path):
        yield how, real(path)
        yield how, os.path.normpath(path)  # our links are not those of a container


def _paths_to(prefixes: list[str], ours: list[_Mount], theirs: list[_Mount]) -> dict[str, str]:
    """Each prefix, by every path at which a process with the mounts ``theirs`` can reach it."""
    paths = {}
    for prefix in prefixes:
        if (own := _mount_of(prefix + "/", ours)) is None:
            continue
        on_device = own.root + (prefix + "/").removeprefix(own.point)
        for mount in theirs:
            if mount.device == own.device and on_device.startswith(mount.root):
                path = mount.point + on_device.removeprefix(mount.root)
                if _mount_of(path, theirs) is mount:  # a volume may cover a project's .venv
                    paths[path.removesuffix("/")] = prefix
    return paths | {os.path.normcase(prefix): prefix for prefix in prefixes}


def _mount_of(path: str, mounts: list[_Mount]) -> _Mount | None:
    """The deepest mount that holds ``path``, and of those the latest."""
    holding = [mount for mount in reversed(mounts) if path.startswith(mount.point)]
    return max(holding, key=lambda mount: len(mount.point), default=None)


def _mounts(table: str) -> list[_Mount]:
    def folder(field: str) -> str:
        return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field).rstrip("/") + "/"

    rows = (line.split(" ") for line in table.split("\n") if line)
    return [_Mount(row[2], folder(row[3]), folder(row[4])) for row in rows]


def _upwards(path: str) -> Iterator[str]:
    while path != os.path.dirname(path):
        yield path
        path = os.path.dirname(path)


if sys.platform == "linux":

    def _processes() -> Iterator[_Process]:
        for pid in os.listdir("/proc"):
            if pid.isdigit():
                with suppress(OSError):  # it has ended
                    yield _inspect(int(pid))

    def _inspect(pid: int) -> _Process:
        top = f"/proc/{pid}"
        # Files come first: a process may keep one open until it starts the program that it means.
        written = _written_files(top)
        program = folder = ""
        variables = {}
        with suppress(PermissionError):  # another user's shows only its words
            program, folder = os.readlink(f"{top}/exe"), os.readlink(f"{top}/cwd")
            for entry in _read(f"{top}/environ").split("\0"):
                name, _, value = entry.partition("=")
                variables[name] = value
        name, words = _read(f"{top}/comm").strip(), _read(f"{top}/cmdline").split("\0")
        return _Process(pid, name, written, program, words, folder, variables, _mount_table(pid))

    def _mount_table(process: int | str) -> str:
        try:
            return _read(f"/proc/{process}/mountinfo")
        except OSError:
            return ""

    def _written_files(top: str) -> list[str]:
        paths = []
        with suppress(PermissionError):
            for number in os.listdir(f"{top}/fd"):
                with suppress(FileNotFoundError):
                    # The link's own mode is that in which the file was opened.
                    if os.lstat(f"{top}/fd/{number}").st_mode & stat.S_IWUSR:
                        paths.append(os.readlink(f"{top}/fd/{number}"))
        return paths

    def _read(path: str) -> str:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())

else:
    import psutil

    def _processes() -> Iterator[_Process]:
        for process in psutil.process_iter():
            yield _Process(
                pid=process.pid,
                name=_ask(process.name) or "",
                written=[],  # only Linux tells in which mode a file is open
                program=_ask(process.exe) or "",
                words=_ask(process.cmdline) or [],
                folder=_ask(process.cwd) or "",
                variables=_ask(process.environ) or {},
            )

    def _ask(question: Callable[[], Any]) -> Any:
        # On macOS, psutil 7.2 now and then raises the last two for a process that it may not read.
        with suppress(psutil.Error, OSError, SystemError):
            return question()
        return None

    def _mount_table(process: int | str) -> str:
        return ""
