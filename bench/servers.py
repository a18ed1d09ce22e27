"""A client that times a refresh on either server. It parses once the clock has stopped."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from bench import answers
from bench.commands import STARTUP_TIMEOUT, start
from bench.lab import SCRIPTS, Lab, Scene
from bench.results import OURS, PET, WrongAnswer
from pyroost.supervision.processes.tree import children_of
from pyroost.supervision.wire import Deframer, frame

_OVERLAP = 32
_QUIET = 0.3


class Server:
    def __init__(self, finder: str, process: "subprocess.Popen[bytes]", scene: Scene) -> None:
        self.finder = finder
        self.process = process
        self._scene = scene
        self._ids = count()
        self._deframer = Deframer()

    def time_refresh(self) -> float:
        time.sleep(0.02)  # PET joins a refresh to one that has only just ended, and lists nothing
        seconds, environments = self.refresh()
        answers.check(self.finder, environments, self._scene)
        return seconds

    def refresh(self) -> tuple[float, list[Any]]:
        seconds, messages = self.request("refresh", {})
        return seconds, [m["params"] for m in messages if m.get("method") == "environment"]

    def request(self, method: str, params: object) -> tuple[float, list[Any]]:
        """The time until the reply arrived, and the notifications that came before it."""
        assert self.process.stdin is not None
        id = next(self._ids)
        body = json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        reply = re.compile(rb'"id":%d[,}]' % id)  # within a string, the quotes would be escaped
        chunks, recent = [], b""
        began = time.perf_counter()
        self.process.stdin.write(frame(body.encode()))
        while not reply.search(recent):
            chunks.append(self._read())
            recent = recent[-_OVERLAP:] + chunks[-1]
        seconds = time.perf_counter() - began

        self._deframer.feed(b"".join(chunks))
        notifications = []
        while "method" in (message := self._next_message()):
            notifications.append(message)
        if "error" in message or (message["result"] or {}).get("complete") is False:
            raise WrongAnswer(f"{self.finder} answered {method} with {message}")
        return seconds, notifications

    def wait_for_children(self) -> None:
        """After its first refresh PET runs conda and Poetry, which would slow the next."""
        quiet_since = began = time.monotonic()
        while (now := time.monotonic()) - quiet_since < _QUIET and now - began < STARTUP_TIMEOUT:
            quiet_since = now if children_of(self.process.pid) else quiet_since
            time.sleep(0.02)

    def _next_message(self) -> Any:
        while (body := self._deframer.next_message()) is None:
            self._deframer.feed(self._read())
        return json.loads(body)

    def _read(self) -> bytes:
        assert self.process.stdout is not None
        if data := os.read(self.process.stdout.fileno(), 1 << 16):
            return data
        raise WrongAnswer(f"{self.finder}'s server closed its output")


@contextmanager
def warm_server(lab: Lab, finder: str, scene: Scene) -> Iterator[Server]:
    program = str(SCRIPTS / "pyroost-pet") if finder == OURS else lab.peers[PET]
    variables, pipe = lab.variables(scene.variables), subprocess.PIPE
    with start([program, "server"], variables, output=pipe, input=pipe) as process:
        try:
            server, cache = Server(finder, process, scene), variables["PYROOST_CACHE_DIR"]
            configuration = {"workspaceDirectories": scene.workspaces, "cacheDirectory": cache}
            server.request("configure", configuration)
            server.time_refresh()
            if finder == PET and scene.workspaces:  # only the zoo has tools for it to run
                server.wait_for_children()
            yield server
        finally:
            process.terminate()  # PET does not exit when its input closes
