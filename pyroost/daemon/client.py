"""A blocking client that never waits long on anything but work in progress.

It uses ``_socket``, since ``socket`` takes longer to import than a warm call takes.
"""

import _socket
import errno
import os
import sys
import time

from pyroost import __version__
from pyroost.client import surroundings
from pyroost.daemon import light_json
from pyroost.daemon.address import NO_SOCKETS, by_short_name, peer_of
from pyroost.locators.disk.mounts import is_plainly_local
from pyroost.supervision.wire import Deframer, FramingError, frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    OnNotification = Callable[[str, Any], None]

_PING = "ping"
_PING_INTERVAL = 0.5
_GRACE = 1.0
_SIGKILL = 9
_NOBODY_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ECONNREFUSED)


class Unavailable(Exception):
    """The daemon cannot be used. The message says why."""


class NotRunning(Unavailable):
    pass


class Frozen(Unavailable):
    pass


class Incompatible(Unavailable):
    pass


class ErrorReply(Unavailable):
    """The daemon answered with an error."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


class Client:
    """A connection to this user's daemon, which is frozen if silent for ``timeout`` seconds."""

    def __init__(self, path: str, timeout: float) -> None:
        self._path = path
        self._timeout = timeout
        self._deframer = Deframer()
        self._last_id = 0
        self._helper = 0
        self._socket: _socket.socket
        self.pid = 0

    def __enter__(self) -> "Client":
        if sys.platform == "win32":
            raise NotImplementedError(NO_SOCKETS)
        try:
            self._socket = _socket.socket(_socket.AF_UNIX)
            try:
                self._connect()
            except BaseException:
                self.__exit__()
                raise
        except OSError as error:
            if error.errno in _NOBODY_THERE:
                raise NotRunning(f"no daemon runs on {self._path}") from None
            raise Unavailable(f"cannot reach {self._path}: {error.strerror or error}") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()
        if self._helper:
            try:  # noqa: SIM105 (contextlib is slow to import)
                os.waitpid(self._helper, 0)
            except ChildProcessError:  # our parent left SIGCHLD ignored
                pass

    def check_compatible(self) -> None:
        """Raise ``Unavailable`` unless the daemon would answer as this process would."""
        self._request("hello", None)
        ours = surroundings()  # while the daemon wakes
        try:
            hello = self._result(self._timeout, None)
        except ErrorReply as error:  # not an answer to the caller's question, whatever its code
            raise Unavailable(str(error)) from None
        if not isinstance(hello, dict) or hello.get("version") != __version__:
            raise Incompatible(f"the daemon on {self._path} is not of version {__version__}")
        if unseen := [each for each in ours if each not in hello.get("surroundings", ())]:
            raise Incompatible(f"the daemon on {self._path} does not see {unseen[0]}")

    def call(
        self,
        method: str,
        params: "dict[str, Any] | None" = None,
        *,
        within: float = float("inf"),
        on_notification: "OnNotification | None" = None,
    ) -> "Any":
        """The result, with ``Fields`` for each struct. Raises ``Unavailable``."""
        self._request(method, params)
        return self._result(within, on_notification)

    def _request(self, method: str, params: "dict[str, Any] | None") -> None:
        self._last_id += 1
        self._send(self._last_id, method, params)

    def _result(self, within: float, on_notification: "OnNotification | None") -> "Any":
        end = time.monotonic() + within
        while True:
            match self._receive(end):
                case {"method": str(name), "params": news} if on_notification:
                    on_notification(name, news)
                case {"error": {"code": int(code), "message": str(message)} as error}:
                    raise ErrorReply(code, message, error.get("data"))
                case {"id": self._last_id, "result": result}:
                    return result
                case _ if time.monotonic() > end + _GRACE:
                    raise self._frozen()

    def _connect(self) -> None:
        if sys.platform == "win32":
            raise NotImplementedError(NO_SOCKETS)
        if not (sys.platform == "linux" and is_plainly_local(self._path) and self._connect_now()):
            self._connect_by_helper()
        self.pid, user = peer_of(self._socket)
        if user != os.geteuid():
            raise Unavailable(f"the socket {self._path} belongs to another user")

    def _connect_now(self) -> bool:
        self._socket.setblocking(False)
        try:
            by_short_name(self._socket.connect, self._path)
        except BlockingIOError:  # the daemon's queue is full
            self._socket.setblocking(True)
            return False
        return True

    def _connect_by_helper(self) -> None:
        """A thread that waits on a dead mount would hold this process and its pipes for ever.

        So a child that holds nothing else connects the socket, which it shares with us.
        """
        if sys.platform == "win32":
            raise NotImplementedError(NO_SOCKETS)
        ours, theirs = _socket.socketpair()
        try:
            if (helper := os.fork()) == 0:
                _connect_and_exit(self._socket, self._path, theirs)
            ours.settimeout(self._timeout)
            try:
                number = ours.recv(1)[0]
            except TimeoutError:
                os.kill(helper, _SIGKILL)
                raise self._frozen() from None
        finally:
            ours.close()
            theirs.close()
        self._helper = helper
        if number:
            raise OSError(number, os.strerror(number))

    def _send(self, id: int | str, method: str, params: "dict[str, Any] | None") -> None:
        request = {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}
        self._socket.settimeout(self._timeout)
        try:
            self._socket.sendall(frame(light_json.dumps(request)))
        except TimeoutError:
            raise self._frozen() from None
        except OSError:
            pass  # it has hung up, and what is left to read may say why

    def _receive(self, end: float) -> "Any":
        try:
            while (body := self._deframer.next_message()) is None:
                self._deframer.feed(self._hear(end))
            return light_json.loads(body)
        except (FramingError, ValueError):
            raise Unavailable(f"what listens on {self._path} is not a daemon") from None

    def _hear(self, end: float) -> bytes:
        """Work may take long, but a live daemon answers a ping at once."""
        interval = min(_PING_INTERVAL, self._timeout / 2)
        if (data := self._read(interval)) is None:
            self._send(f"{_PING} {time.monotonic()}", "hello", None)
            # Near the deadline, leave enough of the grace to answer without it.
            time_left = max(end - time.monotonic(), _GRACE / 4)
            data = self._read(min(self._timeout - interval, time_left))
        if data is None:
            raise self._frozen()
        if not data:
            raise Unavailable(f"the daemon on {self._path} hung up")
        return data

    def _read(self, timeout: float) -> bytes | None:
        self._socket.settimeout(timeout)
        try:
            return self._socket.recv(1 << 16)
        except TimeoutError:
            return None
        except OSError:
            return b""

    def _frozen(self) -> Frozen:
        return Frozen(f"the daemon's socket {self._path} does not answer")


def _connect_and_exit(shared: _socket.socket, path: str, report: _socket.socket) -> "NoReturn":
    number = errno.EIO
    try:
        from pyroost.supervision.processes.tree import close_all_but

        close_all_but(shared.fileno(), report.fileno())
        by_short_name(shared.connect, path)
        number = 0
    except OSError as error:
        number = error.errno or errno.ENAMETOOLONG
    finally:
        try:
            report.send(bytes([number]))
        finally:
            os._exit(0)
