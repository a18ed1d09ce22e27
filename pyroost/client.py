"""The ``pyroost`` program: have the daemon run the command line, or else run it here.

It knows no command. It sends what a command may know of this process, and then relays output
and a status, or becomes the program that it is told to. Every command pays for what is imported
here, so that is next to nothing: ``socket`` alone would take longer than the daemon's answer.

It sends nothing to another user's socket, and waits only for a daemon that shows signs of life.
The exchange is private. The client sends one message, and the daemon answers with these:

=========================  ================================================================
``write``, number, bytes   Output, for that descriptor
``write``, 3, bytes        Notes, from which the command can go on alone after printing
``alive``, seconds         It is at work, and frozen if it says no more for that long
``exit``, status           The end
``exec``, and its fields   The end: become this program
``alone``, reason          The end: run the command yourself
=========================  ================================================================
"""

import _socket
import errno
import faulthandler
import gc
import marshal
import os
import sys
import time

from pyroost import __version__

MARK = b"\0pyroost\n"
"""Begins every message. A reader of JSON-RPC refuses it at once."""
HEADER_SIZE = len(MARK) + 4
HANDED_OVER = "PYROOST_HANDED_OVER"
"""Gives a restarted daemon its lock's and listener's descriptors. Every release must read it."""

DEFAULT_DEADLINE = 10.0
INTERRUPTED = 130
BROKEN_PIPE = 141

_EXIT_TIMEOUT = 0.9
_RESET_LINE = b"\r\x1b[K"  # erases a spinner
_MAX_ADDRESS = 107  # the room in Linux's sockaddr_un
_LOCAL_TYPES = (b"tmpfs", b"ext4", b"xfs", b"btrfs", b"overlay", b"zfs")
_SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2  # macOS and FreeBSD
_SIGKILL, _SIGPIPE, _SIGXFSZ = 9, 13, 25  # importing ``signal`` takes longer than an answer


class Unavailable(Exception):
    """The daemon cannot be used. The message says why."""

    notes = b""
    """What the command had noted in the daemon by then."""


class NotRunning(Unavailable):
    """Nothing listens on the socket."""


class Frozen(Unavailable):
    """The daemon, or the mount that holds its socket, does not answer."""

    def __init__(self, path: str) -> None:
        super().__init__(f"the daemon's socket {path} does not answer")


def main() -> None:
    """Run the command line, and exit."""
    began = time.monotonic()
    _put_pythonpath_last()
    try:
        try:
            status = _ask_daemon(sys.argv[1:])
            os.closerange(1, 3)  # so a reader need not wait while our memory is freed
            os._exit(status)
        except Unavailable as error:
            why_alone = error
        if isinstance(why_alone, Frozen):
            print(f"pyroost: warning: {why_alone}; working alone", file=sys.stderr)

        gc.disable()  # importing makes many objects and no garbage
        import signal

        # An import may swallow a KeyboardInterrupt, as msgspec's does, and no work has begun.
        if (handler := signal.getsignal(signal.SIGINT)) is signal.default_int_handler:
            signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
        from pyroost.cli.main import main as run_here

        signal.signal(signal.SIGINT, handler)
    except KeyboardInterrupt:
        os._exit(INTERRUPTED)
    may_start = isinstance(why_alone, NotRunning)
    spent = 0.0 if why_alone.notes else time.monotonic() - began  # to go on is a new question
    run_here(spent, _start_daemon if may_start else None, str(why_alone), why_alone.notes)


def _put_pythonpath_last() -> None:
    """An activated project may have a ``random.py``, or another ``rich``."""
    standard_library = os.path.dirname(os.__file__)
    if os.environ.get("PYTHONPATH") and standard_library in sys.path:
        first = sys.path.index(standard_library)
        sys.path[:] = sys.path[first:] + sys.path[:first]


def _start_daemon() -> None:
    if sys.platform != "win32":
        from pyroost.daemon.control import start_unasked

        start_unasked(socket_path())


def pack(*fields: object) -> bytes:
    """One message of either end."""
    body = marshal.dumps(fields, 4)  # type: ignore[arg-type]
    return MARK + len(body).to_bytes(4) + body


def patience_for(deadline: float) -> float:
    """How long the daemon may be silent. Most of the time must be left for working alone."""
    return min(5.0, max(0.05, deadline / 5))


def installation_stamp() -> str:
    """What changes with an upgrade, and with a reinstall of the same version."""
    try:
        return f"pyroost {__version__}, as installed at {os.stat(__file__).st_ctime_ns}"
    except OSError:
        return "an installation that has gone"


def surroundings() -> list[str]:
    """What shapes an answer but cannot travel in a request. The daemon must share all of it."""
    extra = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    found = [sys.prefix, *filter(_may_hold_plugins, extra), installation_stamp()]
    found.append(f"paths as {sys.getfilesystemencoding()}")
    if sys.platform != "win32":
        groups = sorted({os.getegid(), *os.getgroups()})
        found += [f"the groups {groups}", f"the root folder {os.stat(os.sep).st_ino}"]
    if sys.platform == "linux":
        links = [f"/proc/self/ns/{name}" for name in ("mnt", "user", "net", "pid")]
        found += map(os.readlink, filter(os.path.islink, links))
    return found


def _may_hold_plugins(folder: str) -> bool:
    try:
        names = os.listdir(folder) if os.path.isabs(folder) else []
    except OSError:
        return False
    return any(name.endswith((".dist-info", ".egg-info")) for name in names)


def _ask_daemon(words: list[str]) -> int:
    """Have the daemon run the command, and return its status. Raises ``Unavailable``."""
    if os.name != "posix":
        raise Unavailable("this system has no daemon")
    if HANDED_OVER in os.environ:
        raise Unavailable("this process is the daemon")
    if None in (sys.stdin, sys.stdout, sys.stderr):  # the socket would take its number
        raise Unavailable("a standard stream is closed")
    # These two options are about the daemon, so one that is frozen cannot be left to read them.
    options = words[: words.index("--")] if "--" in words else words
    if "--no-daemon" in options:
        raise Unavailable("--no-daemon was given")
    patience = patience_for(_deadline_among(options))
    try:
        path = socket_path()
    except OSError:
        raise Unavailable("the socket's path is relative to a folder that has gone") from None
    connection, _ = connect(path, patience)
    try:
        return _Relay(connection, path).run(pack(surroundings(), patience, _command_line(words)))
    finally:
        connection.close()


def _deadline_among(options: list[str]) -> float:
    parts = [part for option in options for part in option.split("=", 1)]
    try:
        return float(parts[parts.index("--deadline") + 1])
    except (ValueError, IndexError):
        return DEFAULT_DEADLINE


def _command_line(words: list[str]) -> dict[str, object]:
    """The fields of a ``CommandLine``."""
    terminals = [os.isatty(descriptor) for descriptor in range(3)]
    try:
        cwd = os.getcwd()
    except OSError:
        cwd = None
    return {
        "words": words,
        "variables": dict(os.environ),
        "cwd": cwd,
        "parent": os.getppid(),
        "terminals": terminals,
        "columns": os.get_terminal_size(terminals.index(True)).columns if any(terminals) else 0,
        "encoding": sys.stdout.encoding,
        "path_encoding": sys.getfilesystemencoding(),
    }


class _Relay:
    """One command's exchange. Closing the connection, even half, ends the command's work."""

    def __init__(self, connection: _socket.socket, path: str) -> None:
        self._connection = connection
        self._path = path
        self._received = b""
        self._notes = bytearray()
        self._has_printed = False
        self._is_mid_line = False

    def run(self, request: bytes) -> int:
        """Return the status. Raises ``Unavailable`` only if the command can start over."""
        try:
            self._send(request)
            return self._follow()
        except BrokenPipeError:
            return BROKEN_PIPE
        except OSError as error:  # a full disk, most likely
            print(f"pyroost: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            self._reset_line()
            self._wait_for_the_work_to_end()
            return INTERRUPTED
        except Unavailable as error:
            self._reset_line()
            error.notes = bytes(self._notes)
            if self._notes or not self._has_printed:
                raise
            print(f"pyroost: the answer was cut short: {error}", file=sys.stderr)
            return 1

    def _follow(self) -> int:
        while True:
            match self._receive():
                case "write", 3, bytes(data):
                    self._notes += data
                case "write", int(descriptor), bytes(data):
                    self._write(descriptor, data)
                case "alive", float(seconds):
                    self._connection.settimeout(seconds)
                    if self._has_printed and _is_unread():
                        return BROKEN_PIPE
                case "exit", int(status):
                    return status
                case "exec", dict(fields):
                    return become(**fields)
                case "alone", str(reason):
                    raise Unavailable(reason)
                case _:
                    raise Unavailable(f"what listens on {self._path} is no daemon of this version")

    def _send(self, request: bytes) -> None:
        try:
            self._connection.sendall(request)
        except TimeoutError:
            raise Frozen(self._path) from None
        except OSError:
            pass  # it has hung up, and what is left to read may say why

    def _receive(self) -> object:
        """The next message, or ``None`` for anything else."""
        if self._read(len(MARK)) != MARK:
            return None
        try:
            return marshal.loads(self._read(int.from_bytes(self._read(4))))
        except (EOFError, ValueError, TypeError):
            return None

    def _read(self, size: int) -> bytes:
        while len(self._received) < size:
            try:
                data = self._connection.recv(max(size, 1 << 16))
            except TimeoutError:
                raise Frozen(self._path) from None
            except OSError:
                data = b""
            if not data:
                raise Unavailable(f"the daemon on {self._path} hung up")
            self._received += data
        wanted, self._received = self._received[:size], self._received[size:]
        return wanted

    def _write(self, descriptor: int, data: bytes) -> None:
        if descriptor == 1:
            self._has_printed = True
        else:
            self._is_mid_line = not data.endswith(b"\n")
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(descriptor, rest) :]

    def _reset_line(self) -> None:
        if self._is_mid_line and os.isatty(2):
            os.write(2, _RESET_LINE)

    def _wait_for_the_work_to_end(self) -> None:
        give_up_at = time.monotonic() + _EXIT_TIMEOUT
        try:
            self._connection.shutdown(_socket.SHUT_WR)
            while (time_left := give_up_at - time.monotonic()) > 0:
                self._connection.settimeout(time_left)
                if not self._connection.recv(1 << 16):
                    return
        except OSError:
            return


def _is_unread() -> bool:
    """Whether the reader of our output has gone, which no write may ever tell us."""
    if sys.platform == "win32":
        raise NotImplementedError
    import select

    poll = select.poll()
    poll.register(1, 0)  # errors and hang-ups are reported unasked
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))


def become(
    command: list[str],
    variables: dict[str, str],
    missing: str,
    missing_status: int,
    failed: str,
    failed_status: int,
    executable: str | None,
    claim: tuple[str, ...],
) -> int:
    """Carry out an ``Exec``. On Windows, which cannot, wait for the program and give its status."""
    if claim:
        from pyroost._script_claim import claim_or_retry

        if retry := claim_or_retry(*claim):
            command, variables, executable = list(retry), dict(os.environ), None
    try:
        if sys.platform == "win32":
            from pyroost.supervision.processes.windows import run_in_our_place

            return run_in_our_place(list(command), variables)
        else:
            # Python ignores these, and a program would inherit that. It inherits no handler.
            faulthandler.register(_SIGPIPE)
            faulthandler.register(_SIGXFSZ)
            try:
                os.execvpe(executable or command[0], command, variables)
            finally:  # the handler writes to standard error, which may be what raises the signal
                faulthandler.unregister(_SIGPIPE)
                faulthandler.unregister(_SIGXFSZ)
    except FileNotFoundError:
        ending, status = missing, missing_status
    except OSError as error:
        ending, status = f"{failed}{error.strerror}", failed_status
    print(ending, file=sys.stderr, flush=True)
    return status


def socket_path() -> str:
    """An absolute path, made without touching the disk. Raises ``OSError``."""
    if sys.platform == "win32":
        raise NotImplementedError
    if named := os.environ.get("PYROOST_SOCKET"):
        return os.path.abspath(os.path.expanduser(named))
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    if os.path.isabs(runtime):
        return os.path.join(runtime, "pyroost", "pyroost.sock")
    # Not TMPDIR, which differs from one shell to the next.
    return f"/tmp/pyroost-{os.getuid()}/pyroost.sock"


def connect(path: str, timeout: float) -> tuple[_socket.socket, int]:
    """A connection to this user's daemon, and its pid or 0. Raises ``Unavailable``."""
    if sys.platform == "win32":
        raise NotImplementedError
    try:
        connection = _socket.socket(_socket.AF_UNIX)
        try:
            if not (_is_plainly_local(path) and _connect_now(connection, path)):
                _connect_by_child(connection, path, timeout)
            pid, user = peer_of(connection)
            if user != os.geteuid():
                raise Unavailable(f"the socket {path} belongs to another user")
        except BaseException:
            connection.close()
            raise
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        raise NotRunning(f"no daemon runs on {path}") from None
    except OSError as error:
        raise Unavailable(f"cannot reach {path}: {error.strerror or error}") from None
    connection.settimeout(timeout)
    return connection, pid


def peer_of(connected: _socket.socket) -> tuple[int, int]:
    """The process and the user at the other end, as the kernel vouches. Raises ``OSError``."""
    if sys.platform == "linux":
        fields = memoryview(connected.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12))
        return fields.cast("I")[0], fields.cast("I")[1]
    user = memoryview(connected.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, 128)[:8]).cast("I")[1]
    pid = connected.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID) if sys.platform == "darwin" else 0
    return pid, user


def attach(end: _socket.socket, path: str, *, bind: bool = False) -> None:
    """Connect or bind. On Linux, a folder whose path is too long is named by a descriptor."""
    operation = end.bind if bind else end.connect
    if sys.platform != "linux" or len(os.fsencode(path)) <= _MAX_ADDRESS:
        return operation(path)
    folder, name = os.path.split(path)
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        operation(f"/proc/self/fd/{descriptor}/{name}")
    finally:
        os.close(descriptor)


def _is_plainly_local(path: str) -> bool:
    """Whether the way to ``path`` has no link, and only mounts that cannot die."""
    rows = [row.split(b" ") for row in (_kernel_table("/proc/self/mounts") or b"").splitlines()]
    doubtful = {row[1] for row in rows if row[2] not in _LOCAL_TYPES}
    if not rows or b"/" in doubtful or any(escaped in path for escaped in " \t\n\\"):
        return False
    reached = b""
    for name in os.fsencode(path).split(b"/")[1:]:
        reached += b"/" + name
        if name in (b"", b".", b"..") or reached in doubtful or os.path.islink(reached):
            return False
    return True


def _kernel_table(path: str) -> bytes | None:
    """Linux gives these without touching any mount."""
    try:
        with open(path, "rb", buffering=0) as table:
            return table.read()
    except OSError:
        return None


def _connect_now(connection: _socket.socket, path: str) -> bool:
    connection.setblocking(False)
    try:
        attach(connection, path)
    except BlockingIOError:  # the daemon's queue is full
        connection.setblocking(True)
        return False
    return True


def _connect_by_child(connection: _socket.socket, path: str, timeout: float) -> None:
    """Connect where that may block, by way of a child that shares only the socket with us.

    A thread that waits on a dead mount would hold this process and its pipes for ever.
    """
    if sys.platform == "win32":
        raise NotImplementedError
    bound = _kernel_table("/proc/net/unix")
    if bound and b"/%b\n" % os.fsencode(os.path.basename(path)) not in bound:
        raise FileNotFoundError(path)
    ours, theirs = _socket.socketpair()
    try:
        if (child := os.fork()) == 0:
            _connect_and_exit(connection, path, theirs)
        ours.settimeout(timeout)
        number = ours.recv(1)[0]
        os.waitpid(child, 0)
    except TimeoutError:
        os.kill(child, _SIGKILL)
        raise Frozen(path) from None
    except ChildProcessError:  # our parent left SIGCHLD ignored
        pass
    finally:
        ours.close()
        theirs.close()
    if number:
        raise OSError(number, os.strerror(number))


def _connect_and_exit(connection: _socket.socket, path: str, report: _socket.socket) -> None:
    number = errno.EIO
    try:
        held = map(int, os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else range(1024)
        for descriptor in set(held) - {connection.fileno(), report.fileno()}:
            os.closerange(descriptor, descriptor + 1)  # unlike close, it raises nothing
        attach(connection, path)
        number = 0
    except OSError as error:
        number = error.errno or errno.ENAMETOOLONG
    finally:
        try:
            report.send(bytes([number]))
        finally:
            os._exit(0)
