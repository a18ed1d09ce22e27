"""Which package indexes filled an entry of the script cache.

An entry's name is VS Code's key, which holds only the Python and the dependencies. So a note in
the entry has a digest of the user's index settings, without their credentials.
"""

import hashlib
import json
import os
from collections.abc import Iterator

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, read_ini, read_toml
from pyroost.locators.disk.places import program_data, roaming_app_data, xdg_config
from pyroost.locators.model.credentials import scrubbed
from pyroost.locators.scripts.cache import INDEX_VARIABLES, SOURCES_NOTE
from pyroost.locators.tools.uv.settings import settings_files

_KEYS = (
    *("index", "index-url", "extra-index-url", "pypi-url", "no-index", "find-links"),
    *("index-strategy", "exclude-newer", "uploaded-prior-to"),
)


def index_digest(context: Context) -> str:
    """Changes whenever pip or uv would get a package from somewhere else."""
    variables = [(name, context.variable(name)) for name in INDEX_VARIABLES]
    settings = [*variables, *_pip_settings(context), *_uv_settings(context)]
    text = json.dumps([each for each in settings if each[1]], default=str, sort_keys=True)
    return hashlib.sha256(scrubbed(text).encode()).hexdigest()


def is_from_other_indexes(prefix: str, digest: str | None, context: Context) -> bool:
    """An entry with no note, as VS Code or an earlier release made it, is taken on trust."""
    noted = context.disk.text(os.path.join(prefix, SOURCES_NOTE))
    return bool(noted and digest and noted != digest)


def _pip_settings(context: Context) -> Iterator[tuple[str, object]]:
    for file in _pip_files(context):
        document = read_ini(file, context, mentioning=("index", "links", "pypi", "uploaded"))
        for section in ("global", "install"):
            for spelling, value in sorted(document.get(section, {}).items()):
                if (key := spelling.replace("_", "-").removeprefix("--")) in _KEYS:
                    yield f"pip {section} {key}", value.split()


def _pip_files(context: Context) -> list[str]:
    """As in https://pip.pypa.io/en/stable/topics/configuration/#location."""
    chosen = context.variable("PIP_CONFIG_FILE") or ""
    if chosen == os.devnull:
        return []
    if context.windows:
        folders = [program_data(context), context.home, roaming_app_data(context)]
        files = [os.path.join(folder, "pip", "pip.ini") for folder in folders]
    else:
        folders = (context.variable("XDG_CONFIG_DIRS") or context.root + "/etc/xdg").split(":")
        folders.append(xdg_config(context))
        if context.macos:
            tops = (context.root, context.home)
            folders += [f"{top}/Library/Application Support" for top in tops]
        files = [context.root + "/etc/pip.conf", context.in_home(".pip", "pip.conf")]
        files += [os.path.join(folder, "pip", "pip.conf") for folder in folders]
    return list(filter(os.path.isabs, [*files, chosen]))


def _uv_settings(context: Context) -> Iterator[tuple[str, object]]:
    chosen = context.variable_path("UV_CONFIG_FILE")
    if not chosen and (context.variable("UV_NO_CONFIG") or "").lower() in ("1", "true"):
        return
    for file in [chosen] if chosen else settings_files(context):
        document = read_toml(file, context)
        for key in _KEYS:
            yield f"uv {key}", document.get(key)
            yield f"uv pip {key}", lookup(document, "pip", key)
