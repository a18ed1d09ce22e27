"""JOINED

Change the paths in a script's text, and quote each new one as its language needs.

``follow`` gives the new place of a path, or the path itself. All other text stays as it is, so
a user's edits are kept.

Correct the paths in a virtual environment that has been moved or copied.

Only the files that are known to hold such a path are rewritten. Nothing at the former place
is touched: it may be the original of a copy. What leads there from outside is in ``references``.
"""

import ast
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator
from functools import partial

from pyroost.features.remove.trash import TOOL_RECORDS
from pyroost.features.text import quote_fish
from pyroost.locators.common.project_tools import project_name
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_json
from pyroost.locators.layouts.projects import project_around
from pyroost.locators.layouts.pyvenv import unquoted
from pyroost.locators.model.plan import Link, Step, Write
from pyroost.locators.model.record import Environment, Package, is_within, normalised
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.packages.origins import local_url
from pyroost.locators.packages.site_folders import own_folders

Follow = Callable[[str], str]

_MAX_SHEBANG = 127
# The first form is how installers start a Python whose path is long or has a space.
_SHEBANG = re.compile(
    r"""#!/bin/sh\n'''exec' (?P<quoted>.+) "\$0" "\$@"\n' '''\n"""
    r"|#! ?(?P<plain>/.*?/(?:python|pypy)[^/\s]*)(?P<options>[ \t].*)?\n"
)
_SHELL_WORD = re.compile(
    r"""(?<![^\s=(])(?=['"]?/)(?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s'"\\();&|<>])++"""
)
_NU_RAW_STRING = re.compile(r"r#'(/.*?)'#")
_PYTHON_STRING = re.compile(r"""'/(?:[^'\\\n]|\\.)*+'|"/(?:[^"\\\n]|\\.)*+["]""")
_JSON_STRING = re.compile(r'"/(?:[^"\\\n]|\\.)*+"')
_quote_json = partial(json.dumps, ensure_ascii=False)
_QUOTING: dict[str, Callable[[str], str]] = {
    "": shlex.quote,
    ".csh": lambda path: shlex.quote(path).replace("!", "\\!"),
    ".fish": quote_fish,
    ".nu": _quote_json,
}


def in_shebang(text: str, follow: Follow) -> str:
    match = _SHEBANG.match(text)
    if match is None:
        return text
    try:
        words = match["quoted"] or shlex.quote(match["plain"]) + (match["options"] or "")
        python, *options = shlex.split(words)
    except ValueError:
        return text
    moved = follow(python)
    if moved == python:
        return text
    line = " ".join([moved, *options])
    if " " not in moved and len(os.fsencode(line)) + 3 <= _MAX_SHEBANG and "\\" not in moved:
        return f"#!{line}\n{text[match.end() :]}"
    # To Python the second line is a string, in which a lone backslash would start an escape.
    command = shlex.join([moved, *options]).replace("\\", "'\\\\'")
    return f"#!/bin/sh\n'''exec' {command} \"$0\" \"$@\"\n' '''\n{text[match.end() :]}"


def in_activation(suffix: str, text: str, follow: Follow) -> str:
    """``suffix`` tells the shell, as in ``activate.fish``."""
    if suffix == ".xsh":
        return in_python(text, follow)
    quote = _QUOTING.get(suffix)

    def respelt(word: re.Match[str]) -> str:
        path = unquoted(word[0])
        if path is None or (moved := follow(path)) == path:
            return word[0]
        before = text[text.rfind("\n", 0, word.start()) + 1 : word.start()]
        in_a_string = before.count('"') % 2 or before.count("'") % 2
        old, new = _differing(path, moved)
        if shlex.quote(new) == new and word[0].lstrip("'\"").startswith(old):
            return word[0].replace(old, new, 1)  # this keeps a variable that follows the path
        quotable = not in_a_string and "$" not in path[len(old) :]
        return quote(moved) if quote and quotable else word[0]

    def respelt_raw(string: re.Match[str]) -> str:
        moved = follow(string[1])
        return string[0] if moved == string[1] else _quote_json(moved)

    respelt_text = _SHELL_WORD.sub(respelt, text)
    return _NU_RAW_STRING.sub(respelt_raw, respelt_text) if suffix == ".nu" else respelt_text


def _differing(old: str, new: str) -> tuple[str, str]:
    """Two paths, without the last names that they share."""
    while os.path.basename(old) == os.path.basename(new) != "":
        old, new = os.path.dirname(old), os.path.dirname(new)
    return old, new


def in_python(text: str, follow: Follow) -> str:
    def respelt(string: re.Match[str]) -> str:
        try:
            path = ast.literal_eval(string[0])
        except (ValueError, SyntaxError):
            return string[0]
        moved = follow(path)
        return string[0] if moved == path else repr(moved)

    return _PYTHON_STRING.sub(respelt, text)


def in_json(text: str, follow: Follow) -> str:
    """TOML's usual strings are JSON's too."""

    def respelt(string: re.Match[str]) -> str:
        try:
            path = json.loads(string[0])
        except ValueError:
            return string[0]
        moved = follow(path)
        return string[0] if moved == path else _quote_json(moved)

    return _JSON_STRING.sub(respelt, text)


def in_lines(text: str, follow: Follow) -> str:
    """A file with a path on each line, such as a ``.pth`` file."""
    return re.sub(r"(?m)^/[^\r\n]*", lambda line: follow(line[0]), text)


def in_record(text: str, follow: Follow) -> str:
    """A package's ``RECORD``, where Poetry writes whole paths. An uninstall deletes those."""

    def respelt(field: re.Match[str]) -> str:
        path = field[1] or field[2].replace('""', '"')
        moved = follow(path)
        return field[0] if moved == path else '"' + moved.replace('"', '""') + '"'

    return re.sub(r'(?m)^(?:(/[^,\r\n]*)|"(/(?:[^"\n]|"")*+)")(?=,)', respelt, text)


class Relocation:
    """The steps for an environment that was made at ``former``, and what they leave amiss."""

    def __init__(self, record: Environment, former: str, context: Context) -> None:
        assert record.prefix
        self._record, self._context, self._disk = record, context, context.disk
        self._prefix, self._former = record.prefix, former
        around = record.project or project_around(record.prefix, context)
        self._project = around or os.path.dirname(record.prefix)
        self._left_behind: list[str] = []
        self.warnings: list[str] = []

    def steps(self, scripts: str) -> Iterator[Step]:
        yield from self._editables()  # first, since it finds out what was left behind
        for folder in own_folders(self._record, self._context):
            for name in sorted(self._disk.listing(folder)):
                if name.endswith((".pth", ".egg-link")):
                    yield from self._rewrite(os.path.join(folder, name), in_lines)
                elif name.startswith("_") and "editable" in name and name.endswith(".py"):
                    yield from self._rewrite(os.path.join(folder, name), in_python)
        for name, kind in sorted(self._disk.listing(scripts).items()):
            path, (stem, suffix) = os.path.join(scripts, name), os.path.splitext(name)
            if stem in ("activate", "deactivate"):
                yield from self._rewrite(path, partial(in_activation, suffix))
            elif kind == "file" and self._has_shebang(path):
                yield from self._rewrite(path, in_shebang)
        for path in self._disk.children(scripts):
            yield from self._relink(path)
        for name in TOOL_RECORDS:
            structured = name.endswith((".json", ".toml"))
            respell = in_json if structured else in_lines
            yield from self._rewrite(os.path.join(self._prefix, name), respell)

    def follow(self, path: str) -> str:
        """Where a path now is, if it went along with the environment.

        The project did, even if its original is still there. What lay further out did only if
        it is gone from where it was.
        """
        old, new = self._former, self._prefix
        if is_within(path, old):
            return new + path[len(old) :]
        if any(is_within(path, folder) for folder in self._left_behind):
            return path
        while not is_within(path, old):
            (old, old_name), (new, new_name) = os.path.split(old), os.path.split(new)
            if old_name != new_name or not old_name:
                return path
        moved = os.path.normpath(os.path.join(new, os.path.relpath(path, old)))
        went_along = is_within(moved, self._project) or self._disk.kind(path) == "missing"
        return moved if went_along and self._disk.kind(moved) != "missing" else path

    def _editables(self) -> Iterator[Step]:
        for package in read_packages(self._record, self._context, inherited=False).packages:
            if package.editable:
                yield from self._editable(package, package.editable)

    def _editable(self, package: Package, source: str) -> Iterator[Step]:
        moved = self.follow(source)
        name = project_name(moved, self._context)
        if moved != source and name and normalised(name) != package.name:
            self._left_behind.append(source)  # the environment alone went into another project
            moved = source
        if self._disk.kind(moved) == "missing":
            self.warnings.append(f"{package.name} is installed from {moved}, which is gone")
        if not is_within(package.location, self._prefix):
            return
        yield from self._rewrite(os.path.join(package.location, "RECORD"), in_record)
        path = os.path.join(package.location, "direct_url.json")
        if moved != source and (origin := dict(read_json(path, self._context))):
            origin.pop("subdirectory", None)
            yield Write(path, json.dumps(origin | {"url": local_url(moved)}))

    def _relink(self, path: str) -> Iterator[Step]:
        target = self._disk.link_target(path)
        if target and is_within(target, self._former) and not is_within(target, self._prefix):
            yield Link(path, self.follow(target))

    def _has_shebang(self, path: str) -> bool:
        try:
            return self._disk.read_head(path).startswith(b"#!")
        except OSError as error:
            self.warnings.append(f"{path} is left as it is: {error.strerror}")
            return False

    def _rewrite(self, path: str, respell: Callable[[str, Follow], str]) -> Iterator[Step]:
        if self._disk.own_kind(path) != "file":
            return
        try:
            text = self._disk.read_bytes(path).decode(errors="surrogateescape")
        except OSError as error:
            self.warnings.append(f"{path} is left as it is: {error.strerror}")
            return
        if (respelt := respell(text, self.follow)) != text:
            yield Write(path, respelt)
