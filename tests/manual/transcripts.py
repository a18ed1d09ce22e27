"""Type a page's console examples at a real terminal, and compare what it shows with the page.

In an example, a line of ``...`` stands for any lines. Numbers may differ, as versions and sizes do.
"""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import suppress

HOME = "/home/me"
QUESTION = b"[y/N] "
_ESCAPES = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


def examples(text):
    """Each command of a page, with the lines that the page shows for it."""
    blocks = re.findall(r"^```console\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    entries = [each for block in blocks for each in re.split(r"^\$ ", block, flags=re.M)[1:]]
    return [(lines[0], lines[1:]) for lines in map(str.splitlines, entries)]


def pattern_of(lines):
    def one(line):
        if line.strip() == "...":
            return r"(.*\n)*"
        words = (re.sub(r"\d(\d|\\\.)*", r"[\\d.]+", re.escape(word)) for word in line.split())
        return r"\s*" + r"\s+".join(words) + r"[ ]*\n" if line.strip() else ""

    return re.compile("".join(map(one, lines)) + r"\s*")


class Terminal:
    """A shell at a terminal, that keeps its folder, and whose user answers yes."""

    def __init__(self, variables, columns=80):
        self._variables = {"TERM": "dumb", "NO_COLOR": "1"} | variables
        self._columns = columns
        self._folder = self._home = variables["HOME"]

    def type(self, command):
        """The text that the command showed."""
        return _ESCAPES.sub("", self.record(command)).replace("\r", "")

    def record(self, command):
        """All that the command wrote, with its colours and the lines that it drew over."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, self._columns, 0, 0))
        note = os.path.join(os.path.dirname(self._home), "folder")
        shown = b""
        with subprocess.Popen(
            ["/bin/bash", "-c", f'{command}\npwd > "$0"', note],
            env=self._variables,
            cwd=self._folder,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        ):
            os.close(theirs)
            with suppress(OSError):  # the last process has closed the terminal
                while data := os.read(ours, 1 << 16):
                    shown += data
                    if shown.endswith(QUESTION):
                        os.write(ours, b"y\n")
        os.close(ours)
        with open(note) as file:
            self._folder = file.read().strip()
        return shown.decode().replace("\r\n", "\n").replace(self._home, HOME)
