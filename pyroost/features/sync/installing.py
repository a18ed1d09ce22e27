"""The part of a sync that falls to pip: whatever the project's tool leaves, or else all of it.

uv does not read pip's settings, so it stands in only where an environment is to have no pip.
"""

import os
import re
from collections.abc import Iterator

from pyroost.features.sync.declared import PYLOCK, Declared, is_package
from pyroost.features.sync.pylock import ForPip, Pylock
from pyroost.features.sync.wanted import checked, requirements_of
from pyroost.locators.common.project_tools import project_name
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup
from pyroost.locators.layouts.locator import Recipe, SyncRequest
from pyroost.locators.layouts.projects import pyproject
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import Environment, normalised
from pyroost.locators.model.versions import satisfies, version_key
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.scripts.cache import launcher_of
from pyroost.locators.tools.uv.settings import uv_tool

_EDITABLE_PIP = ">=21.3"
"""The pips that can install a project with no ``setup.py`` as editable (PEP 660)."""


class Installation:
    """The ``commands`` that follow a recipe's own, and by path, the ``inputs`` that they read.

    ``kept`` is the environment, unless the recipe is about to make it.
    """

    def __init__(
        self,
        root: str,
        declared: Declared,
        request: SyncRequest,
        recipe: Recipe,
        kept: Environment | None,
        context: Context,
    ) -> None:
        self._root, self._declared, self._context = root, declared, context
        self._request, self._recipe, self._kept = request, recipe, kept
        self._is_alone = "dependencies" in recipe.leaves
        self.inputs: dict[str, str] = {}
        self.commands: list[tuple[str, ...]] = []
        python = (kept and kept.executable) or recipe.python or launcher_of(recipe.prefix, context)
        packages = read_packages(kept, context, inherited=True).packages if kept else ()
        self._pips = [each.version for each in packages if each.name == "pip"]
        has_pip = bool(self._pips) if kept else recipe.pip == "seeded"
        wants_none = kept or recipe.pip == "unwanted"
        self._uv = uv_tool(context).executable if wants_none and not has_pip else None
        batches = list(self._batches())
        if self._uv:
            install = [self._uv, "pip", "install", "--python", python]
        else:
            install = [python, "-m", "pip", "install", "--no-input", "--disable-pip-version-check"]
            if batches and not has_pip:
                self.commands.append((python, "-m", "ensurepip", "--default-pip"))
            if any("--editable" in each for each in batches) and self._needs_newer_pip():
                self.commands.append((*install, f"pip{_EDITABLE_PIP}"))
        arguments = request.arguments if self._is_alone else ()
        self.commands += [(*install, *batch, *arguments) for batch in batches]

    def _needs_newer_pip(self) -> bool:
        if "setup.py" in self._context.disk.listing(self._root):
            return False
        if self._pips:
            return not satisfies(self._pips[0], _EDITABLE_PIP)
        return self._is_alone and version_key(self._version()) < (3, 11)  # it is ensurepip's

    def _version(self) -> str | None:
        return (self._kept or self._request.base(None)).version

    def _batches(self) -> Iterator[list[str]]:
        """The arguments of each install. All that can be is resolved together."""
        root, context = self._root, self._context
        wanted, leaves = self._request.wanted, self._recipe.leaves
        groups = list(wanted.groups) if "groups" in leaves else []
        extras = list(wanted.extras) if "extras" in leaves else []
        words: list[str] = []
        constraint: list[str] = []
        for file in wanted.files:
            if PYLOCK.fullmatch(os.path.basename(file)):
                lock = Pylock.read(os.path.join(root, file), context)
                lines = lock.for_pip(os.path.dirname(os.path.join(root, file)), groups, extras)
                yield from self._from_lock(
                    file, lock, lines, {"--group": groups, "--extra": extras}
                )
                constraint = self._input("--constraint", "pins.txt", lines.pins)
            elif self._stands_apart(file):
                yield ["--requirement", file]
            else:
                words += ["--requirement", file]
        can_be_built = is_package(root, context)
        # Only a build tells what some extras hold.
        is_whole = self._is_alone or any(self._declared.extras[each] is None for each in extras)
        if can_be_built and is_whole:
            words += ["--editable", os.curdir + (f"[{','.join(extras)}]" if extras else "")]
            extras = []
        elif can_be_built and "project" in leaves:
            yield ["--no-deps", "--editable", os.curdir]
        elif self._is_alone:
            dependencies = lookup(pyproject(root, context), "project", "dependencies") or []
            if not isinstance(dependencies, list):
                raise BadInput("in pyproject.toml, dependencies must be a list of strings")
            words += [str(checked(each)) for each in dependencies]
        words += requirements_of(root, self._declared, groups, extras, context)
        if words:
            yield [*constraint, *words]

    def _stands_apart(self, file: str) -> bool:
        """With hashes, or a pin of the project itself, a file rules out an editable project."""
        text = self._context.disk.text(os.path.join(self._root, file)) or ""
        pinned = map(normalised, re.findall(r"(?m)^([\w.-]+)(?:\[.*\])? *==", text))
        own = normalised(project_name(self._root, self._context) or "")
        return "--hash" in text or "--require-hashes" in text or own in pinned

    def _from_lock(
        self, file: str, lock: Pylock, lines: ForPip, asked: dict[str, list[str]]
    ) -> Iterator[list[str]]:
        version = self._version() if self._is_alone else None
        if version and not satisfies(version, lock.requires_python or ""):
            misfit = f"{file} needs Python {lock.requires_python}, not {version}"
            raise BadInput(f"{misfit}: choose one with --python", "unsuitable")
        if self._uv:
            offered = {"--group": lock.dependency_groups, "--extra": lock.extras}
            asked = asked | {"--group": [*lock.default_groups, *asked["--group"]]}
            options = [
                f"{option}={name}"
                for option, names in offered.items()
                for name in names
                if normalised(name) in map(normalised, asked[option])
            ]
            yield ["--requirement", file, *options]
            return
        if lines.hashed:
            links = self._input("--find-links", "files.html", ["<!DOCTYPE html>", *lines.page])
            yield ["--no-deps", *links, *self._input("--requirement", "hashed.txt", lines.hashed)]
        if lines.unhashed:
            yield ["--no-deps", *self._input("--requirement", "unhashed.txt", lines.unhashed)]

    def _input(self, option: str, name: str, lines: list[str]) -> list[str]:
        path = os.path.join(self._context.disk.real(self._recipe.prefix), f"pyroost-{name}")
        self.inputs[path] = "".join(f"{line}\n" for line in lines)
        return [option, path]
