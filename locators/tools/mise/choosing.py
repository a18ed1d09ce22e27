"""The Python that mise starts in a folder.

A virtual environment that any of its files names comes first on PATH, however far up that file is.
Otherwise the strongest file that names Python gives the versions, which ``MISE_PYTHON_VERSION``
overrides. mise installs one that is missing, and does not fall back on the next.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pyroost.locators.common.project_tools import (
    as_boolean,
    as_table,
    cannot_follow,
    left_to_the_tool,
)
from pyroost.locators.common.undecided import Undecided, undecided
from pyroost.locators.common.version_managers import (
    choose,
    newest_matching,
    python_version_file,
    tool_versions,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, lookup_text, read_lines, read_toml
from pyroost.locators.disk.places import upwards
from pyroost.locators.layouts.locator import Preference
from pyroost.locators.model.patterns import lazy_pattern
from pyroost.locators.model.record import is_within
from pyroost.locators.tools.mise import settings
from pyroost.locators.tools.mise.settings import File, as_list
from pyroost.locators.tools.mise.templates import CannotFill, fill

_LOCK_SUFFIX = lazy_pattern(r"(?:\.?mise|config)((?:\.[^.]+){1,2})\.toml")
_OVERRIDE = "MISE_PYTHON_VERSION"
_MAX_VERSIONS = 32
_EXEC = "mise exec -- COMMAND"
_ASSIGNED = lazy_pattern(r"""(?<!\w)(\w+)["']?\s*[=:]""")
_ACTIVATES = lazy_pattern(r"[/ ]activate\b|\bVIRTUAL_ENV=")


class View:
    """mise's files as it sees them from ``start``. ``installs`` are its folders of Pythons."""

    def __init__(self, start: str, installs: Sequence[str], context: Context) -> None:
        self._start, self._installs, self._context = start, installs, context
        self.files = settings.files_for(start, context)

    def speaks_of_python(self, file: File) -> bool:
        return bool(
            self._entries(file)
            or self._venv_settings(file)
            or self._put_on_path(file)
            or self._activates(file)
        )

    def choice(self, folder: str) -> Preference | None:
        """``None`` if it leaves Python to the rest of PATH. Files are named from ``folder``."""
        try:
            choice = (
                self._named_environment(folder)
                or self._other_environment(folder)
                or self._installation(folder)
            )
        except CannotFill as error:
            choice = Preference(str(error), None)
        if choice:
            self._name_what_mise_does_otherwise(choice, folder)
        return choice

    def _named_environment(self, folder: str) -> Preference | None:
        """Only the strongest ``_.python.venv`` counts, even if it does not exist."""
        context = self._context
        file = next((each for each in self.files if self._venv_settings(each)), None)
        if file is None:
            return None
        venv, origin = self._venv_settings(file)[-1], _origin(file, folder)
        spelled = venv if isinstance(venv, str) else lookup_text(venv, "path") or ""
        try:
            path = context.expand(self._fill(spelled, file, folder), file.root)
        except CannotFill as error:
            return Undecided(f"{error}; run `{_EXEC}`, or choose with `pyroost use`", None)
        if path is None:
            return None
        if context.disk.kind(path) != "missing" or context.disk.is_forbidden(path):
            return Preference(f"{origin} has mise activate it", path)
        if lookup(venv, "create") is True:
            return Preference(f"{origin} names {path}, which has not been created", None)
        context.disk.notice("missing", f"{origin} names {path}, which does not exist", path)
        return None

    def _other_environment(self, folder: str) -> Preference | None:
        disk = self._context.disk
        for file in self.files:
            if self._activates(file):
                what = f"env._.source in {_origin(file, folder)}"
                return undecided(what, "only mise can tell what it activates", _EXEC)
            if python := self._put_on_path(file):
                return Preference(f"{_origin(file, folder)} has mise put it on PATH", python)
        automatic = self._setting("python.uv_venv_auto")
        if as_boolean(automatic) or "source" in str(automatic):
            project = next((f for f in upwards(self._start) if "uv.lock" in disk.listing(f)), None)
            if project and disk.is_folder(path := os.path.join(project, ".venv")):
                return Preference("mise's python.uv_venv_auto activates it", path)
        return None

    def _installation(self, folder: str) -> Preference | None:
        context = self._context
        file, entries = self._wanted()
        if not entries:
            return None
        origin = _origin(file, folder) if file else _OVERRIDE
        if file and (virtualenv := lookup_text(entries[0], "virtualenv")):  # the older way
            path = context.expand(self._fill(virtualenv, file, folder), file.root)
            if path and context.disk.is_folder(path):
                return Preference(f"{origin} has mise activate it", path)
        version = self._fill(_request(entries[0]), file, folder)
        if file and (locked := self._locked(version, file)) and locked != version:
            origin, version = f"{origin}'s lock file", locked
        return choose("mise", origin, [version], lambda each: self._locate(each, file), context)

    def _wanted(self) -> tuple[File | None, list[object]]:
        """The Pythons that it would put on PATH, and the file that asks for them."""
        enabled = as_list(self._setting("enable_tools"), ",")
        disabled = as_list(self._setting("disable_tools"), ",")
        is_left_out = "python" not in enabled if enabled else "python" in disabled
        if is_left_out:
            return None, []
        if override := self._context.variable(_OVERRIDE):
            return None, [*override.split()]
        for file in self.files:
            if entries := self._entries(file):
                return file, [each for each in entries if self._is_for_this_system(each)]
        return None, []

    def _name_what_mise_does_otherwise(self, choice: Preference, folder: str) -> None:
        context = self._context
        for file in self.files:
            if file.folder and "[" in file.folder:
                message = f"mise itself overlooks {file.path}, as it takes the path for a pattern"
                context.disk.notice("tool-objects", message, file.path)
            if choice.path and any(_sets_variables(table) for table in self._env_tables(file)):
                deed = f"set the variables in {_origin(file, folder)}"
                left_to_the_tool("mise exec", deed, context)
        asker, entries = self._wanted()
        if asker and asker.folder is None:
            # mise 2026.4 reads the user's own files weakest first, unless it walks past them.
            for file in self.files[self.files.index(asker) + 1 :]:
                if is_within(file.path, os.path.dirname(asker.path)) and self._entries(file):
                    message = f"some versions of mise rank {file.path} higher"
                    context.disk.notice("tool-objects", message, file.path)
        for entry in entries if choice.path else ():
            with suppress(CannotFill):
                version = self._fill(_request(entry), asker, folder)
                if version != "system" and not self._locate(version, asker):
                    left_to_the_tool("mise exec", f"install {version}", context)

    def _locate(self, version: str, file: File | None) -> str | None:
        context = self._context
        if version.startswith("path:"):
            path = context.expand(version.removeprefix("path:"), file.root if file else self._start)
            return path if path and context.disk.is_folder(path) else None
        if version.startswith("sub-"):
            cannot_follow(version, "only mise can work it out", context)
            return None
        version = self._alias(version).removeprefix("prefix:")
        version = (file and self._locked(version, file)) or version
        wanted = "" if version == "latest" else version.replace("ref:", "ref-")
        paths = (newest_matching(wanted, each, context) for each in self._installs)
        return next(filter(None, paths), None)

    def _alias(self, version: str) -> str:
        for file in self.files:
            document = file.read(self._context)
            for table in ("tool_alias", "alias"):
                if meant := lookup_text(document, table, "python", "versions", version):
                    return meant
        return version

    def _locked(self, version: str, file: File) -> str | None:
        """``mise.lock`` lies beside the file, and takes its suffix, as in ``mise.local.lock``."""
        if not file.is_toml or as_boolean(self._setting("lockfile")) is False:
            return None
        folder, name = os.path.split(file.path)
        suffix = _LOCK_SUFFIX.fullmatch(name)
        for ending in (suffix[1], "") if suffix else ("",):
            lock = os.path.join(folder.removesuffix(os.sep + "conf.d"), f"mise{ending}.lock")
            for entry in _each(lookup(read_toml(lock, self._context), "tools", "python")):
                locked = lookup_text(entry, "version")
                if locked and (version == "latest" or locked.startswith(version)):
                    return locked
        return None

    def _entries(self, file: File) -> list[object]:
        """The Pythons that it asks for, each a string or a table."""
        if os.path.basename(file.path) == settings.PYTHON_VERSION:
            entries: Sequence[object] = python_version_file(file.path, self._context)
        elif file.is_toml:
            tools = file.read(self._context).get("tools")
            entries = _each(lookup(tools, "python") or lookup(tools, "core:python"))
        else:
            entries = tool_versions(file.path, self._context)
        return [e for e in entries[:_MAX_VERSIONS] if _request(e)]

    def _is_for_this_system(self, entry: object) -> bool:
        context, systems = self._context, as_list(lookup(entry, "os"), ",")
        system = "windows" if context.windows else "macos" if context.macos else "linux"
        return not systems or system in systems

    def _venv_settings(self, file: File) -> list[object]:
        venvs = (lookup(table, "_", "python", "venv") for table in self._env_tables(file))
        return [each for each in venvs if each and isinstance(each, str | dict)]

    def _put_on_path(self, file: File) -> str | None:
        """A Python in one of the folders of ``_.path``, most of which hold other programs."""
        context = self._context
        for table in self._env_tables(file):
            for spelled in as_list(lookup(table, "_", "path"), os.pathsep):
                with suppress(CannotFill):
                    folder = context.expand(self._fill(spelled, file, file.root), file.root)
                    if folder and "python" in context.disk.listing(folder):
                        return os.path.join(folder, "python")
        return None

    def _activates(self, file: File) -> bool:
        return any(map(_ACTIVATES.search, self._loaded("source", file)))

    def _loaded(self, directive: str, file: File) -> Iterator[str]:
        """The lines of the files that ``_.file`` or ``_.source`` names."""
        for table in self._env_tables(file):
            for entry in _each(lookup(table, "_", directive)):
                for spelled in as_list(lookup(entry, "path") or entry, "\0"):
                    with suppress(CannotFill):
                        text = fill(spelled, {"config_root": file.root}, self._context)
                        if path := self._context.expand(text, file.root):
                            yield from read_lines(path, self._context)

    def _env_tables(self, file: File) -> list[Document]:
        if as_boolean(self._context.variable("MISE_NO_ENV")):
            return []
        return [as_table(table) for table in _each(file.read(self._context).get("env"))]

    def _setting(self, key: str) -> object:
        return settings.setting(key, self.files, self._context)

    def _fill(self, template: str, file: File | None, folder: str) -> str:
        if file is None or "{" not in template:
            return template
        known: dict[str, str | None] = {"cwd": self._start}
        for name, value, root in self._definitions(file):
            try:
                known[name] = value and fill(value, known | {"config_root": root}, self._context)
            except CannotFill:
                known[name] = None
        try:
            return fill(template, known | {"config_root": file.root}, self._context)
        except CannotFill as error:
            what = f"{template[:160]!r} in {_origin(file, folder)}"
            raise CannotFill(f"could not follow {what}: {error}") from None

    def _definitions(self, reader: File) -> Iterator[tuple[str, str | None, str]]:
        """What ``[vars]`` and ``[env]`` define in this file and in weaker ones, weakest first."""
        for file in reversed(self.files[self.files.index(reader) :]):
            tables = [("vars", table) for table in _each(file.read(self._context).get("vars"))]
            for kind, table in (*tables, *(("env", each) for each in self._env_tables(file))):
                for name, value in as_table(table).items():
                    text = value if isinstance(value, str) else lookup_text(value, "value")
                    yield f"{kind}.{name}", text, file.root
            for line in (*self._loaded("file", file), *self._loaded("source", file)):
                yield from ((f"env.{name}", None, file.root) for name in _ASSIGNED.findall(line))


def _request(entry: object) -> str:
    """A table says ``prefix = "3"`` where a string says ``prefix:3``."""
    if isinstance(entry, str):
        return entry
    for key in ("prefix", "path", "ref"):
        if value := lookup_text(entry, key):
            return f"{key}:{value}"
    return lookup_text(entry, "version") or ""


def _sets_variables(table: Document) -> bool:
    return bool(table.keys() - {"_"} or as_table(table.get("_")).keys() - {"python"})


def _each(value: object) -> list[object]:
    """Wherever mise takes a list, it takes one item too."""
    return value if isinstance(value, list) else [value] if value else []


def _origin(file: File, folder: str) -> str:
    return file.path.removeprefix(folder + os.sep)
