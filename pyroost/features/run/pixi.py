"""What a pixi manifest adds to the activation of one of its environments. Nothing is run.

An environment's features count in the order listed, and then the manifest's top level. In each,
the ``target`` tables that fit this platform come first, from the last one back. A feature gives
the scripts of its first table that has any, and the first value of a variable wins.
"""

import os
from collections.abc import Iterator

from msgspec import Struct

from pyroost.locators.common.project_tools import as_table
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, lookup_text, read_toml
from pyroost.locators.model.record import Environment

_DEFAULT = "default"
_PROCESSORS = {
    "x86_64": ("64",),
    "amd64": ("64",),
    "aarch64": ("aarch64", "arm64"),
    "arm64": ("aarch64", "arm64"),
}


class Additions(Struct, frozen=True):
    """What pixi does beyond conda's activation."""

    variables: dict[str, str] = {}
    """pixi's own, which describe the workspace."""
    scripts: tuple[str, ...] = ()
    assignments: dict[str, str] = {}
    """``[activation.env]``, as it is written."""


def pixi_additions(record: Environment, context: Context) -> Additions:
    """Read them from the record's manifest. They are empty if it is not pixi's."""
    root, name = record.project, record.name
    if record.kind != "pixi" or root is None or name is None:
        return Additions()
    file = os.path.join(root, "pixi.toml")
    if context.disk.is_file(file):
        manifest, package = read_toml(file, context), None
    else:
        document = read_toml(file := os.path.join(root, "pyproject.toml"), context)
        manifest, package = as_table(lookup(document, "tool", "pixi")), document.get("project")

    def about(key: str) -> str | None:
        tables = (manifest.get("workspace"), manifest.get("project"), package)
        return next(filter(None, (lookup_text(table, key) for table in tables)), None)

    title = about("name") or os.path.basename(root)
    label = title if name == _DEFAULT else f"{title}:{name}"
    variables = {
        "PIXI_PROJECT_ROOT": root,
        "PIXI_PROJECT_NAME": title,
        "PIXI_PROJECT_MANIFEST": file,
        "PIXI_PROJECT_VERSION": about("version") or "NO_VERSION_SPECIFIED",
        "PIXI_ENVIRONMENT_NAME": name,
        "PIXI_IN_SHELL": "1",
        "PIXI_PROMPT": f"({label}) ",
        "CONDA_DEFAULT_ENV": label,
        "CONDA_PROMPT_MODIFIER": f"({label}) ",
    }
    if record.tool and record.tool.executable:
        variables["PIXI_EXE"] = record.tool.executable
    scripts: list[str] = []
    assignments: dict[str, str] = {}
    selectors = _selectors(record, context)
    for feature in _features(manifest, name):
        tables = list(_activation_tables(feature, selectors))
        scripts += _texts(next((table["scripts"] for table in tables if "scripts" in table), None))
        for table in tables:
            for key, value in as_table(table.get("env")).items():
                if isinstance(value, str):
                    assignments.setdefault(key, value)
    paths = tuple(os.path.normpath(os.path.join(root, script)) for script in scripts)
    return Additions(variables, paths, assignments)


def _features(manifest: Document, name: str) -> Iterator[Document]:
    declared = lookup(manifest, "environments", name)
    for feature in _texts(lookup(declared, "features") or declared):
        yield as_table(lookup(manifest, "feature", feature))
    if lookup(declared, "no-default-feature") is not True:
        yield manifest


def _activation_tables(feature: Document, selectors: set[str]) -> Iterator[Document]:
    targets = as_table(feature.get("target"))
    for table in (
        *(targets[each] for each in reversed(list(targets)) if each in selectors),
        feature,
    ):
        yield as_table(lookup(table, "activation"))


def _selectors(record: Environment, context: Context) -> set[str]:
    system = "win" if context.windows else "osx" if context.macos else "linux"
    processor = (record.arch or context.machine).lower()
    exact = {f"{system}-{each}" for each in _PROCESSORS.get(processor, (processor,))}
    return {system, *exact} | (set() if context.windows else {"unix"})


def _texts(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []
