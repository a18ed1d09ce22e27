"""What the tools share, in their parts of a repair or a restore.

A draft that reaches a tool has the environment as it is to be. If it is being mended in place,
the draft has no receipt. Otherwise it has made an empty virtual environment, or else only room,
and its receipt has the packages to install.

Names, versions and URLs come from metadata that anyone may have written. Each is checked, and
is passed as one argument that cannot be taken for an option.
"""

import os
import re
from collections.abc import Iterable, Sequence

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool
from pyroost.locators.layouts.pyvenv import CONFIG, former_prefix, parse_config
from pyroost.locators.layouts.virtual import scripts_folder
from pyroost.locators.model.patterns import lazy_pattern
from pyroost.locators.model.plan import Plan, Run, Write
from pyroost.locators.model.receipt import SavedPackage
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.model.versions import series, version_key
from pyroost.locators.packages.origins import local_source, local_url, without_credentials

# These would send packages elsewhere, or change their versions.
UNSET: dict[str, str | None] = dict.fromkeys(
    (
        *("PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV"),
        *("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "PIP_USER", "PIP_CONSTRAINT"),
        *("UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_CONSTRAINT", "UV_OVERRIDE"),
    )
)

_NAME = lazy_pattern(r"\w[\w.-]*", re.ASCII)
_VERSION = lazy_pattern(r"\w[\w.!+-]*", re.ASCII)
_URL = lazy_pattern(r"[a-z][a-z+]*://\S+", re.ASCII)


def obstacle_to(package: SavedPackage, prefix: str, context: Context) -> str | None:
    """Why a package cannot be installed again, once ``prefix`` has been emptied."""
    if not (_NAME.fullmatch(package.name) and _VERSION.fullmatch(package.version)):
        return f"{package.name!r} {package.version!r} is not a package's name and version"
    if package.source == "conda" and package.url is None:
        return f"nothing says where {package.name} came from"
    if package.url and not package.editable and not _URL.fullmatch(package.url):
        return f"{package.name} came from {package.url!r}, which is not a URL"
    source = package.editable or local_source(package.url)
    if source and (is_within(source, prefix) or not _exists(source, context)):
        return f"{package.name} came from {source}, which is gone"
    return None


def _exists(path: str, context: Context) -> bool:
    return os.path.isabs(path) and context.disk.kind(path) in ("file", "folder")


def python_in(draft: Plan, context: Context) -> str:
    if not context.windows:
        return os.path.join(draft.prefix, "bin", "python")
    is_virtual = draft.environment and draft.environment.base_executable
    return os.path.join(draft.prefix, "Scripts" if is_virtual else "", "python.exe")


def usable_uv(version: str | None, context: Context) -> str | None:
    """uv, if it is installed and supports this Python."""
    if version_key(version) < (3, 8):
        return None
    return find_tool("uv", context, context.in_home(".cargo", "bin")).executable


def installing_uv(draft: Plan, context: Context) -> str | None:
    """uv, unless it is pip that has to install the draft's packages."""
    assert draft.receipt and draft.environment
    return None if draft.receipt.by_pip else usable_uv(draft.environment.version, context)


def lacks_ensurepip(base: Environment, context: Context) -> bool:
    """Debian ships it apart."""
    library = os.path.join(str(base.prefix), "lib", f"python{series(base.version or '')}")
    names = context.disk.listing(library)
    return bool(names) and "ensurepip" not in names


def installation(draft: Plan, context: Context, *options: str) -> list[Run]:
    """Install the draft's receipt's Python packages, and no others. uv does it, or else pip."""
    assert draft.receipt and draft.environment
    wanted = [each for each in draft.receipt.packages if each.source == "python"]
    if not wanted:
        return []
    python = python_in(draft, context)
    if uv := installing_uv(draft, context):
        command = [uv, "pip", "install", "--python", python]
    else:
        command = [python, "-m", "pip", "install", "--no-input", "--disable-pip-version-check"]
    return [Run((*command, *options, *map(_requirement, wanted)), variables=UNSET)]


def _requirement(package: SavedPackage) -> str:
    if package.editable:
        return "--editable=" + local_url(package.editable)
    if package.url:
        return f"{package.name} @ {package.url}"
    return f"{package.name}=={package.version}" if package.version else package.name


def from_lock_file(
    draft: Plan,
    lock_file: str,
    command: Sequence[str | None],
    context: Context,
    **variables: str | None,
) -> Plan:
    """Have the project's tool fill the new environment, if the project has its lock file.

    That knows the index and the hash of each package, which a receipt does not.
    """
    project = draft.environment.project if draft.environment else None
    if not (draft.receipt and draft.receipt.packages and project):
        return draft
    if lock_file not in context.disk.listing(project):
        return draft
    if command[0] is None:
        return draft.warning(f"{lock_file} is not used, since its tool is not installed")
    words = tuple(word for word in command if word)
    return draft.adding(Run(words, project, UNSET | variables))


def from_indexes(draft: Plan, indexes: Iterable[tuple[str, str]], context: Context) -> Plan:
    """Install from where a tool's record says. Each is an option that pip and uv share, and a URL.

    The usual index may have someone else's package under the same name.
    """
    pairs = [(option, without_credentials(url)) for option, url in dict.fromkeys(indexes)]
    if not (draft.receipt and draft.environment and pairs):
        return draft
    # UV_DEFAULT_INDEX would outrank pip's spelling.
    main = "default-index" if installing_uv(draft, context) else "index-url"
    options = [f"--{main}={url}" for option, url in pairs if option == "index-url"][:1]
    options += [f"--{option}={url}" for option, url in pairs if option != "index-url"]
    return draft.adding(*installation(draft, context, "--no-deps", *options))


def kept_text(draft: Plan, name: str, context: Context) -> str:
    """What the prefix's file of this name is to hold, as the draft stands."""
    path = os.path.join(draft.prefix, name)
    for step in reversed(draft.steps):
        if isinstance(step, Write) and step.path == path:
            return step.text
    return (draft.receipt.files.get(path) if draft.receipt else context.disk.text(path)) or ""


def rewriting(draft: Plan, name: str, text: str, context: Context) -> Plan:
    if text == kept_text(draft, name, context):
        return draft
    return draft.adding(Write(os.path.join(draft.prefix, name), text))


def former_place(prefix: str, context: Context) -> str | None:
    """Where a virtual environment was made, if that was somewhere else."""
    scripts = scripts_folder(prefix, context.disk.listing(prefix))
    config = parse_config(context.disk.text(os.path.join(prefix, CONFIG)) or "")
    return former_prefix(prefix, scripts, config, context)
