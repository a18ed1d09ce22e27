"""What the tools share, in their parts of a repair or a restore.

A draft that reaches a tool has the environment as it is to be. If it is being mended in place,
the draft has no receipt. Otherwise its receipt has the packages to fetch. A tool installs only
those that are conda's, with ``Run`` steps. Its other steps come once the kept files are back.

Names, versions and URLs come from metadata that anyone may have written. Each is checked, and
is passed as one argument that cannot be taken for an option.
"""

import os
import re

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool
from pyroost.locators.layouts.pyvenv import CONFIG, former_prefix, parse_config
from pyroost.locators.layouts.venv import scripts_folder
from pyroost.locators.model.credentials import MASK, scrubbed
from pyroost.locators.model.plan import ASIDE, Plan, Write
from pyroost.locators.model.receipt import SavedPackage
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.model.versions import series, version_key
from pyroost.locators.packages.origins import local_source

# These would send packages elsewhere, or change their versions.
UNSET: dict[str, str | None] = dict.fromkeys(
    (
        *("PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV"),
        *("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "PIP_USER", "PIP_CONSTRAINT"),
        *("UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_CONSTRAINT", "UV_OVERRIDE"),
    )
)

_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_VERSION = re.compile(r"\w[\w.!+-]*", re.ASCII)
_URL = re.compile(r"[a-z][a-z+]*://\S+", re.ASCII)


def obstacle_to(package: SavedPackage, prefix: str, context: Context) -> str | None:
    """Why a package cannot be installed again, once ``prefix`` has been emptied."""
    if not (_NAME.fullmatch(package.name) and _VERSION.fullmatch(package.version)):
        return f"{package.name!r} {package.version!r} is not a package's name and version"
    if package.source == "conda" and package.url is None:
        return f"nothing says where {package.name} came from"
    if MASK in (package.url or ""):
        return f"{package.name} came from {package.url}, whose token was not saved"
    if package.url and not package.editable and not _URL.fullmatch(package.url):
        return f"{package.name} came from {scrubbed(package.url)!r}, which is not a URL"
    source = package.editable or local_source(package.url)
    if source and (is_within(source, prefix) or not _exists(source, context)):
        return f"{package.name} came from {source}, which is gone"
    return None


def _exists(path: str, context: Context) -> bool:
    return os.path.isabs(path) and context.disk.kind(path) in ("file", "folder")


def python_in(draft: Plan, context: Context) -> str:
    """Where the interpreter of the draft's environment will be."""
    if not context.windows:
        return os.path.join(draft.prefix, "bin", "python")
    is_virtual = draft.environment and draft.environment.base_executable
    return os.path.join(draft.prefix, "Scripts" if is_virtual else "", "python.exe")


def usable_uv(version: str | None, context: Context) -> str | None:
    """uv, if it is installed and supports this Python."""
    if version_key(version) < (3, 8):
        return None
    return find_tool("uv", context, context.in_home(".cargo", "bin")).executable


def staging_folder(prefix: str) -> str:
    """Where a reinstall keeps its own files. It lies in the prefix, so that an undo takes it."""
    return os.path.join(prefix, ASIDE + "staging")


def lacks_ensurepip(base: Environment, context: Context) -> bool:
    """Debian ships it apart."""
    library = os.path.join(str(base.prefix), "lib", f"python{series(base.version or '')}")
    names = context.disk.listing(library)
    return bool(names) and "ensurepip" not in names


def kept_text(draft: Plan, name: str, context: Context) -> str:
    """What the prefix's file of this name is to hold, as the draft stands."""
    path = os.path.join(draft.prefix, name)
    for step in reversed(draft.steps):
        if isinstance(step, Write) and step.path == path:
            return step.text
    return (draft.receipt.files.get(path) if draft.receipt else context.disk.text(path)) or ""


def rewriting(draft: Plan, name: str, text: str, context: Context) -> Plan:
    """The draft, with a step that gives the prefix's file of this name this text, if needed."""
    if text == kept_text(draft, name, context):
        return draft
    return draft.adding(Write(os.path.join(draft.prefix, name), text))


def former_place(prefix: str, context: Context) -> str | None:
    """Where a virtual environment was made, if that was somewhere else."""
    scripts = scripts_folder(prefix, context.disk.listing(prefix))
    config = parse_config(context.disk.text(os.path.join(prefix, CONFIG)) or "")
    return former_prefix(prefix, scripts, config, context)
