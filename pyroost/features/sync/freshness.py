"""Whether a lock file is still the one for its project's declaration, as its tool would judge.

Each function returns ``None`` where it cannot tell.
"""

import hashlib
import json
import os
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from pyroost.locators.common.project_tools import as_table
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, lookup_text
from pyroost.locators.layouts.projects import pyproject
from pyroost.locators.model.record import normalised
from pyroost.locators.packages import locks
from pyroost.locators.packages.markers import Markers
from pyroost.locators.tools.uv.projects import members

_POETRY_KEYS = ("dependencies", "source", "extras", "dev-dependencies")
_PROJECT_KEYS = ("requires-python", "dependencies", "optional-dependencies")
_PIPFILE_SECTIONS = ("source", "requires", "scripts", "pipenv", "pipfile")
_NOT_FROM_AN_INDEX = ("git", "url", "path", "directory", "editable", "virtual")


def _digest(content: object, separators: tuple[str, str] | None = None) -> str:
    text = json.dumps(content, sort_keys=True, separators=separators, default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def of_poetry(lock: object, document: Document) -> bool:
    """Poetry 2 added ``[project]`` to what is hashed, and a later release the dependency groups."""
    table, project = as_table(lookup(document, "tool", "poetry")), as_table(document.get("project"))
    own = {key: table[key] for key in (*_POETRY_KEYS, "group") if key in table}
    standard = {key: project[key] for key in _PROJECT_KEYS if key in project}
    parts = {"project": standard, "dependency-groups": document.get("dependency-groups")}
    first = dict.fromkeys(_POETRY_KEYS) | own
    is_by_poetry_1 = lookup(lock, "metadata", "lock-version") in ("1.1", "2.0")
    contents: list[object] = [first] if is_by_poetry_1 else []
    for keys in (["project"], list(parts)):
        present = {key: parts[key] for key in keys if parts[key]}
        contents.append(present | {"tool": {"poetry": own}} if present else first)
    return lookup(lock, "metadata", "content-hash") in map(_digest, contents)


def of_pdm(lock: object, document: Document) -> bool | None:
    table, project = as_table(lookup(document, "tool", "pdm")), as_table(document.get("project"))
    groups: dict[str, list[object]] = {}
    for declared in (document.get("dependency-groups"), table.get("dev-dependencies")):
        for name, entries in as_table(declared).items():
            groups.setdefault(normalised(name), []).extend(
                entries if isinstance(entries, list) else ()
            )
    content = {
        "sources": table.get("source", []),
        "dependencies": project.get("dependencies", []),
        "optional-dependencies": project.get("optional-dependencies", {}),
        "requires-python": project.get("requires-python", ""),
        "resolution": table.get("resolution", {}),
    }
    if "workspace" in table or lookup(lock, "metadata", "lock_inputs") is not None:
        return None
    spellings = (groups, table.get("dev-dependencies", {}))
    digests = [f"sha256:{_digest(content | {'dev-dependencies': each})}" for each in spellings]
    if lookup(lock, "metadata", "content_hash") in digests:
        return True
    # Earlier formats were hashed in other ways.
    return False if lookup(lock, "metadata", "lock_version") in ("4.5.0", "4.5.1") else None


def of_pipfile(lock: object, pipfile: Document) -> bool | None:
    """Recent releases normalise the names first. With no source, Pipenv hashes its own default."""
    sources = pipfile.get("source", lookup(lock, "_meta", "sources"))
    meta = {"_meta": {"sources": sources, "requires": pipfile.get("requires", {})}}
    renamed = {"packages": "default", "dev-packages": "develop"}
    sections: dict[str, Document] = {"default": {}, "develop": {}}
    sections |= {
        renamed.get(name, name): as_table(packages)
        for name, packages in pipfile.items()
        if name not in _PIPFILE_SECTIONS
    }
    plain = {key: {normalised(n): v for n, v in each.items()} for key, each in sections.items()}
    digests = [_digest(meta | dict(each), (",", ":")) for each in (sections, plain)]
    if lookup(lock, "_meta", "hash", "sha256") in digests:
        return True
    is_usual = "source" in pipfile and "$" not in str(sources) and "build-system" not in pipfile
    return False if is_usual else None


def of_uv(lock: object, root: str, markers: Markers, context: Context) -> bool | None:
    """It keeps each member's requirements, which are compared as far as they apply here."""
    locked = {os.path.normpath(os.path.join(root, f)): p for f, p in locks.uv_members(lock).items()}
    verdicts: set[bool | None] = set()
    for folder in dict.fromkeys((root, *members(root, context))):
        document = pyproject(folder, context)
        if "project" not in document:
            verdicts.add(None)
        elif package := locked.pop(folder, None):
            verdicts.update(_of_member(package, document, markers))
        else:
            verdicts.add(False)
    return False if False in verdicts else None if None in verdicts or locked else True


def _of_member(package: locks.Table, document: Document, markers: Markers) -> Iterable[bool | None]:
    project, own = as_table(document["project"]), locks.name_of(package)
    yield own == locks.name_of(project)
    if not {"dependencies", "optional-dependencies"}.isdisjoint(locks.names(project, "dynamic")):
        yield None
        return
    offered = {normalised(n): e for n, e in as_table(project.get("optional-dependencies")).items()}
    for extra, entries in {"": [], **offered}.items():
        kept = locks.tables(package, "metadata", "requires-dist")
        declared = [*project.get("dependencies", ()), *entries]
        yield _are_alike(declared, kept, own, [extra], markers)
    groups = {normalised(n): e for n, e in as_table(document.get("dependency-groups")).items()}
    older = lookup(document, "tool", "uv", "dev-dependencies") or []
    for group in {"dev", *groups}:
        included, declared = [group], list(older if group == "dev" else ())
        for name in included:  # which grows
            for entry in groups.get(name, ()):
                if not (other := lookup_text(entry, "include-group")):
                    declared.append(entry)
                elif normalised(other) not in included:
                    included.append(normalised(other))
        kept = locks.tables(package, "metadata", "requires-dev", group)
        is_plain = not lookup(document, "tool", "uv", "dependency-groups", group)
        yield _are_alike(declared, kept, None, [], markers) or (False if is_plain else None)


def _are_alike(
    declared: list[object],
    kept: list[locks.Table],
    own: str | None,
    extras: list[str],
    markers: Markers,
) -> bool | None:
    """uv rewrites markers, drops the version of what has a source, and may spell out ``own``."""
    direct = {locks.name_of(e) for e in kept if not e.keys().isdisjoint(_NOT_FROM_AN_INDEX)}

    def gist(name: str, of: Iterable[str], specifier: SpecifierSet) -> object:
        return name, frozenset(map(normalised, of)), None if name in direct else specifier

    requirements = [Requirement(str(each).strip()) for each in declared]
    ours = {
        gist(normalised(each.name), each.extras, each.specifier)
        for each in requirements
        if markers.hold(each.marker, extras) is not False
    }
    theirs = {
        gist(locks.name_of(e), locks.names(e, "extras"), SpecifierSet(str(e.get("specifier", ""))))
        for e in kept
        if markers.hold(e.get("marker"), extras) is not False
    }
    return ours == theirs or (None if own in {normalised(r.name) for r in requirements} else False)
