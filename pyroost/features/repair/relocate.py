"""Correct the paths in a virtual environment that has been moved or copied.

Only the files that are known to hold such a path are rewritten. Nothing at the former place
is touched: it may be the original of a copy. What leads there from outside is in ``references``.
"""

import json
import os
from collections.abc import Iterator
from functools import partial

from pyroost.features.remove.receipts import TOOL_RECORDS
from pyroost.features.repair.rewrite_paths import (
    Rewrite,
    in_activation,
    in_json,
    in_lines,
    in_python,
    in_record,
    in_shebang,
)
from pyroost.locators.common.project_tools import project_name
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_json
from pyroost.locators.layouts.projects import project_around
from pyroost.locators.model.plan import Link, Step, Write
from pyroost.locators.model.record import Environment, Package, is_within, normalised
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.packages.origins import local_url
from pyroost.locators.packages.site_folders import own_folders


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
            rewrite = in_json if structured else in_lines
            yield from self._rewrite(os.path.join(self._prefix, name), rewrite)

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

    def _rewrite(self, path: str, rewrite: Rewrite) -> Iterator[Step]:
        if self._disk.own_kind(path) != "file":
            return
        try:
            text = self._disk.read_bytes(path).decode(errors="surrogateescape")
        except OSError as error:
            self.warnings.append(f"{path} is left as it is: {error.strerror}")
            return
        if (rewritten := rewrite(text, self.follow)) != text:
            yield Write(path, rewritten)
