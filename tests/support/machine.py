"""A scratch home and PATH, on which the real command and the real API are run."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import pyroost

SCRIPTS = Path(sys.executable).parent


def eventually(condition, patience=30):
    """Wait for ``condition()`` to be true, and return its last value."""
    give_up_at = time.monotonic() + patience
    while not (value := condition()) and time.monotonic() < give_up_at:
        time.sleep(0.02)
    return value


class Machine:
    """``bin`` is the whole PATH. The system's own Pythons are still found, in ``/usr/bin``."""

    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.home, self.bin, self.workspace = (self.folder / n for n in ("home", "bin", "ws"))
        for each in (self.home, self.bin, self.workspace):
            each.mkdir()
        self.cache = self.folder / "cache"
        self._sockets = tempfile.TemporaryDirectory()  # a socket's path has to be short
        self.variables = {
            "HOME": str(self.home),
            "PATH": str(self.bin),
            "LANG": "C.UTF-8",
            "PYROOST_CACHE_DIR": str(self.cache),
            "PYROOST_DAEMON": "0",  # or a command at a terminal would start one
            "PYROOST_SOCKET": os.path.join(self._sockets.name, "s"),
        }

    def command(self, *words, program="pyroost"):
        return [str(SCRIPTS / program), *map(os.fspath, words)]

    def run(self, *words, cwd=None, variables=None, program="pyroost", timeout=60, **options):
        """Run the installed command. Its output is text, and ``seconds`` is its wall time."""
        began = time.monotonic()
        done = subprocess.run(
            self.command(*words, program=program),
            cwd=cwd or self.home,
            env=self.variables | {k: str(v) for k, v in (variables or {}).items()},
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=timeout,
            **({} if "input" in options else {"stdin": subprocess.DEVNULL}) | options,
        )
        done.seconds = time.monotonic() - began
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def report(self, *words, **options):
        """``list --json``: the report, and how the command ended."""
        done = self.run("list", "--json", *words, **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout), done

    def roost(self, workspaces=(), *, variables=None, **options):
        return pyroost.open_roost(
            workspaces, variables=self.variables | (variables or {}), **options
        )

    def own(self, records):
        """The records, as structs or dictionaries, that lie in this machine's folder."""
        fields = [
            r if isinstance(r, dict) else {"prefix": r.prefix, "executable": r.executable}
            for r in records
        ]
        paths = [each["executable"] or each["prefix"] for each in fields]
        return [r for r, p in zip(records, paths, strict=True) if p.startswith(str(self.folder))]

    def leftovers(self):
        """The running processes that inherited this machine's HOME."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    found.append(process)
        return found

    def close(self):
        for process in self.leftovers():
            with suppress(psutil.Error):
                process.kill()
        self._sockets.cleanup()
