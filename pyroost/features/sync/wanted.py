"""Which groups, extras and requirements files a project's ``sync`` takes, from files alone.

    declared = declared_by(root, manager, context)
    wanted = wanted_of(root, manager, declared, remembered(prefix, context), context)

``root`` is the project, or its workspace's root. ``manager`` names its tool, as in ``"uv"``, and is
``"venv"`` if it has none. The project's own dependencies are always taken, as are those of every
member of a workspace. ``requirements_of`` spells out the groups and extras, for a project whose
tool has no lock file to do that.

The defaults are what the tool would install anyway, and whatever is named for development or
tests. To those is added what earlier syncs were asked for, which is kept in the environment itself,
so that it goes to the trash and comes back with it.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec import Struct
from packaging.markers import Marker
from packaging.requirements import Requirement

from pyroost.features.sync.declared import PYLOCK, Declared
from pyroost.locators.common.project_tools import project_name
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text
from pyroost.locators.layouts.locator import Wanted
from pyroost.locators.layouts.projects import pyproject
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import normalised
from pyroost.locators.scripts.metadata import requirement_fault

FILE = "pyroost-sync.json"
FORMAT = 1
_FOR_DEVELOPERS = re.compile(r"dev(el(op(ment)?)?)?|local|(dev-|unit-?|py)?test(s|ing)?")
_MAIN = ("", "base", "common", "main", "default", "core", "runtime")
_DEPLOYED = ("prod", "production")


class Choices(Struct, frozen=True, kw_only=True):
    """What the user has asked for beyond the defaults. This is the stored format."""

    format: int = FORMAT
    groups: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """Relative to the project, if they lie in it."""
    all: bool = False
    no_dev: bool = False

    def then(self, later: "Choices") -> "Choices":
        """These, with a later command's. ``--no-dev`` starts afresh, and ``--all`` ends it."""
        if later.no_dev:
            return later
        return Choices(
            groups=tuple(dict.fromkeys(self.groups + later.groups)),
            extras=tuple(dict.fromkeys(self.extras + later.extras)),
            files=tuple(dict.fromkeys(self.files + later.files)),
            all=self.all or later.all,
            no_dev=self.no_dev and not later.all,
        )


def remembered(prefix: str, context: Context) -> Choices:
    """What this environment's syncs were asked for. Raises ``BadInput`` if that is unreadable."""
    path = os.path.join(prefix, FILE)
    try:
        choices = msgspec.json.decode(context.disk.text(path) or "{}", type=Choices)
    except msgspec.DecodeError as error:
        raise BadInput(f"cannot read {path}: {error}; delete it to go by the defaults") from None
    if choices.format > FORMAT:
        raise BadInput(f"{path} is of a later format: upgrade pyroost")
    return choices


def wanted_of(
    root: str, manager: str, declared: Declared, choices: Choices, context: Context
) -> Wanted:
    """The defaults joined with ``choices``, less any of those that the project no longer has."""

    def taken(names: Iterable[str], usual: set[str], asked: Iterable[str]) -> tuple[str, ...]:
        chosen = set(map(normalised, asked))
        defaults = usual | (set(filter(_is_for_developers, names)) - declared.on_request)
        return tuple(
            name
            for name in names
            if choices.all
            or normalised(name) in chosen
            or (name in defaults and not choices.no_dev)
        )

    groups = taken(declared.groups, declared.usual_groups, choices.groups)
    extras = taken(declared.extras, declared.usual_extras, choices.extras)
    asked = [each for each in choices.files if context.disk.is_file(os.path.join(root, each))]
    files = _default_files(root, manager, declared, asked, choices.no_dev, context)
    return Wanted(
        groups=groups,
        extras=extras,
        files=tuple(dict.fromkeys([*files, *asked])),
        unusual_groups=tuple(g for g in groups if choices.no_dev or g not in declared.usual_groups),
        no_dev=choices.no_dev,
    )


def _is_for_developers(name: str) -> bool:
    return _FOR_DEVELOPERS.fullmatch(normalised(name)) is not None


def _default_files(
    root: str, manager: str, declared: Declared, asked: list[str], no_dev: bool, context: Context
) -> list[str]:
    """Beside a tool's own declarations, or a lock file, requirements files are only exports."""
    locks = {path: use for path, use in declared.files.items() if PYLOCK.fullmatch(path)}
    files = {path: use for path, use in declared.files.items() if path not in locks}
    main = [path for path, use in files.items() if use in _MAIN]
    main = main or [path for path, use in files.items() if use in _DEPLOYED]
    dev = [path for path, use in files.items() if _is_for_developers(use)]
    if all(path.endswith(".in") for path in dev):  # they may have been compiled into one
        dev = [path for path, use in files.items() if use == "all"] or dev
    dev = [] if no_dev else dev
    lock = None
    if manager == "venv" and not any(PYLOCK.fullmatch(os.path.basename(each)) for each in asked):
        preferred = [path for path, use in locks.items() if _is_for_developers(use) and not no_dev]
        preferred += [path for path, use in locks.items() if use in _MAIN + _DEPLOYED]
        lock = next(iter(preferred), None)
        if lock is None:
            return [*main, *dev]
    table = pyproject(root, context).get("project")
    has_own = lookup(table, "dependencies") or "dependencies" in str(lookup(table, "dynamic"))
    if has_own or manager not in ("uv", "pdm", "hatch"):
        main = []
    if manager == "conda" or any(map(_is_for_developers, (*declared.groups, *declared.extras))):
        dev = []
    return [*filter(None, [lock]), *main, *dev]


def requirements_of(
    root: str, declared: Declared, groups: Iterable[str], extras: Iterable[str], context: Context
) -> list[str]:
    """The requirements of these groups and extras, with the others that they include.

    One that names the project itself gives way to the extras that it names, so that no installer
    looks for the project on an index. Raises ``BadInput`` for what is no requirement.
    """
    own = normalised(project_name(root, context) or "")
    tables: dict[str, Mapping[str, list[object] | None]] = {
        "group": declared.groups,
        "extra": declared.extras,
    }

    def spell(kind: str, name: str, through: tuple[tuple[str, str], ...]) -> Iterator[Requirement]:
        key = next((each for each in tables[kind] if normalised(each) == normalised(name)), None)
        if key is None and kind == "group":
            raise BadInput(f"pyproject.toml includes the group {name!r}, which it does not have")
        if key is None or (kind, key) in through:
            return
        path = (*through, (kind, key))
        for entry in tables[kind][key] or ():
            if included := lookup_text(entry, "include-group"):
                yield from spell("group", included, path)
                continue
            requirement = checked(entry)
            if normalised(requirement.name) != own:
                yield requirement
                continue
            for each in (r for e in sorted(requirement.extras) for r in spell("extra", e, path)):
                if markers := [f"({m})" for m in (requirement.marker, each.marker) if m]:
                    each.marker = Marker(" and ".join(markers))
                yield each

    parts = [*(("group", name) for name in groups), *(("extra", name) for name in extras)]
    return list(dict.fromkeys(str(each) for part in parts for each in spell(*part, ())))


def checked(entry: object) -> Requirement:
    """An entry of ``pyproject.toml`` as a requirement, so that it cannot become an option."""
    if fault := requirement_fault(entry):
        raise BadInput(f"in pyproject.toml, {entry!r} {fault}")
    return Requirement(str(entry).strip())
