"""A client of PET's protocol, which shares no code with the server."""

import json
import queue
import subprocess
import threading
from itertools import count

PATIENCE = 60


class Client:
    def __init__(self, command, variables, cwd=None):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, env=variables, cwd=cwd, stdin=pipe, stdout=pipe)
        self._ids = count()
        self._messages = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        output = self.process.stdout
        while header := output.readline():
            while output.readline().strip():
                pass
            self._messages.put(json.loads(output.read(int(header.split(b":")[1]))))

    def write(self, *bodies):
        frames = (b"Content-Length: %d\r\n\r\n%b" % (len(body), body) for body in bodies)
        self.process.stdin.write(b"".join(frames))
        self.process.stdin.flush()

    def send(self, *messages):
        self.write(*(json.dumps({"jsonrpc": "2.0", **each}).encode() for each in messages))

    def start(self, method, params=None):
        id = next(self._ids)
        self.send({"id": id, "method": method, "params": params})
        return id

    def receive(self):
        return self._messages.get(timeout=PATIENCE)

    def until_reply(self):
        """The next reply, and the notifications before it by their method."""
        heard = {"environment": [], "manager": [], "log": []}
        while "method" in (message := self.receive()):
            heard.setdefault(message["method"], []).append(message["params"])
        return message, heard

    def ask(self, method, params=None):
        id = self.start(method, params)
        reply, self.heard = self.until_reply()
        assert reply["id"] == id
        return reply

    def call(self, method, **params):
        reply = self.ask(method, params)
        assert "error" not in reply, reply
        return reply["result"]

    def refresh(self, **params):
        self.result = self.call("refresh", **params)
        return self.heard["environment"]

    def close(self):
        self.process.terminate()
        self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        self.process.stdin.close()
        self.process.stdout.close()
