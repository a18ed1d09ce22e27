"""The requirements that pip would take from a requirements file, and from those it includes."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement

from pyroost.locators.disk.context import Context
from pyroost.locators.model.credentials import without_credentials

_COMMENT = re.compile(r"(?:^|\s)#.*")
_OPTION = re.compile(r"(--[\w-]+|-\w)[ \t=]*(.*)")
_FOLDER = re.compile(r"(\.[^\[\s;]*)(?:\[([^\]]*)\])?")
_ARCHIVES = (".whl", ".tar.gz", ".zip")


class Requirements:
    """Gathers them. A relative folder is taken from ``project``, where the installer is run."""

    def __init__(self, project: str, context: Context) -> None:
        self.required: list[Requirement] = []
        self.constraints: list[Requirement] = []
        self.folders: list[tuple[str, list[str]]] = []
        """The projects to install, each with its extras."""
        self.unread: list[str] = []
        """What was passed over, in words."""
        self._project, self._context = project, context
        self._files: set[tuple[str, bool]] = set()

    def add_file(self, path: str, *, constrains: bool = False) -> None:
        if (key := (self._context.disk.real(path), constrains)) in self._files:
            return
        self._files.add(key)
        text = self._context.disk.text(path)
        if text is None:
            self.unread.append(f"{path} could not be read")
            return
        lines = "\n".join(_COMMENT.sub("", line) for line in text.splitlines())
        joined = lines.replace("\\\n", "").split("\n")
        self.add_lines(joined, os.path.dirname(path), constrains=constrains)

    def add_lines(self, lines: Iterable[str], beside: str, *, constrains: bool = False) -> None:
        for line in filter(None, map(str.strip, lines)):
            option, value = match.groups() if (match := _OPTION.fullmatch(line)) else ("", line)
            is_constraint = option in ("-c", "--constraint")
            if (is_constraint or option in ("-r", "--requirement")) and "://" not in value:
                self.add_file(os.path.join(beside, value.strip("\"'")), constrains=is_constraint)
            elif is_constraint or option in ("", "-e", "--editable", "-r", "--requirement"):
                self._add(value.partition(" --")[0].strip(), constrains=constrains)

    def _add(self, text: str, *, constrains: bool) -> None:
        if not text.endswith(_ARCHIVES) or "@" in text:
            if folder := _FOLDER.fullmatch(text):
                path = os.path.normpath(os.path.join(self._project, folder[1]))
                self.folders.append((path, re.findall(r"[\w.-]+", folder[2] or "")))
                return
            with suppress(InvalidRequirement):
                (self.constraints if constrains else self.required).append(Requirement(text))
                return
        self.unread.append(f"only an installer can tell what {without_credentials(text)} is")
