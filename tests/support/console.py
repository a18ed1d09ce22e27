"""A console that keeps what is printed on it."""

from pyroost.cli.console import STDOUT, CommandLine, Console


class KeptConsole(Console):
    def __init__(self, *, home="/home/me", columns=80, encoding="utf-8"):
        line = CommandLine(
            words=(),
            variables={"HOME": home},
            cwd="/",
            parent=1,
            terminals=(False, False, False),
            columns=columns,
            encoding=encoding,
        )
        super().__init__(line, None)
        self.output = ""

    def write(self, descriptor, data):
        if descriptor == STDOUT:
            self.output += data.decode(self.line.encoding)
