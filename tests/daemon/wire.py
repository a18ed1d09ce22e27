"""A client that shares no code with the daemon's, and the things that tests ask it about."""

import itertools
import json
import socket

from tests.support.machine import eventually
from tests.support.processes import is_alive
from tests.support.trees import script

PATIENCE = 90


def framed(message):
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


class Wire:
    def __init__(self, reader, write):
        self.reader, self.write = reader, write
        self.notifications = []
        self._ids = itertools.count(1)

    def request(self, method, params=None):
        id = next(self._ids)
        self.write(framed({"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}))
        return id

    def cancel(self, id):
        self.write(framed({"jsonrpc": "2.0", "method": "$/cancelRequest", "params": {"id": id}}))

    def receive(self):
        """The next message, or None once the daemon has hung up."""
        try:
            header = self.reader.readline()
        except ConnectionResetError:
            return None
        if not header:
            return None
        assert self.reader.readline() == b"\r\n"
        return json.loads(self.reader.read(int(header.removeprefix(b"Content-Length: "))))

    def response(self):
        while "method" in (message := self.receive()):
            self.notifications.append(message)
        return message

    def call(self, method, params=None):
        id = self.request(method, params)
        response = self.response()
        assert response["id"] == id and "result" in response, response
        return response["result"]

    def error(self, method, params=None):
        self.request(method, params)
        return self.response()["error"]

    def next_change(self):
        while (message := self.receive())["method"] != "change":
            self.notifications.append(message)
        return message["params"]["change"]


class SocketWire(Wire):
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(path)
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(PATIENCE)
        super().__init__(self.socket.makefile("rb"), self.socket.sendall)

    def close(self):
        self.reader.close()
        self.socket.close()


class Sleeper:
    """An interpreter on PATH that never answers."""

    def __init__(self, machine):
        self._log = machine.folder / "sleepers"
        self.path = script(
            machine.bin / "python3.9", f"echo $$ >> '{self._log}'\nexec /bin/sleep 300"
        )

    def started(self):
        assert eventually(lambda: self._log.exists() and self._log.read_text(), 60)

    def ended(self):
        """It waits for less than any request's deadline, which would end them too."""
        return eventually(lambda: not self.running(), 30)

    def running(self):
        return [pid for pid in map(int, self._log.read_text().split()) if is_alive(pid)]
