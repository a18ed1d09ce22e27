"""The user's settings file. It is read in a worker, since it too may be on a dead mount."""

import os
from typing import Annotated

import msgspec

from pyroost.locators.disk.calls import Unanswered
from pyroost.locators.disk.context import DEFAULT_TRASH_DAYS, MAX_DEPTH, Context
from pyroost.locators.disk.parsers import parse_toml
from pyroost.locators.disk.places import roaming_app_data, xdg_config
from pyroost.locators.disk.reader import decode_text
from pyroost.locators.model.notices import BadInput


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    depth: Annotated[int, msgspec.Meta(ge=0, le=MAX_DEPTH)] | None = None
    roots: tuple[str, ...] = ()
    search_paths: tuple[str, ...] = ()
    finders: tuple[str, ...] = ()
    cache_dir: str | None = None
    script_cache: str | None = None
    scripts: bool = True
    trash_days: Annotated[int, msgspec.Meta(ge=0, le=36500)] = DEFAULT_TRASH_DAYS
    deadlines: dict[str, Annotated[float, msgspec.Meta(gt=0)]] = {}
    executables: dict[str, str] = {}


def settings_file(context: Context, cwd: str | None) -> str:
    named = context.variable("PYROOST_CONFIG")
    folder = roaming_app_data(context) if context.windows else xdg_config(context)
    return (named and context.expand(named, cwd)) or os.path.join(folder, "pyroost", "config.toml")


def read_settings(path: str, context: Context) -> Settings:
    try:
        document = parse_toml(decode_text(context.disk.read_bytes(path)))
        return msgspec.convert(document, Settings)
    except (FileNotFoundError, Unanswered) as error:
        if context.variable("PYROOST_CONFIG") and not isinstance(error, Unanswered):
            context.disk.notice("missing", f"the settings file {path} does not exist", path)
        return Settings()
    except OSError as error:
        if path == os.devnull:
            return Settings()
        raise BadInput(f"cannot read the settings in {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"bad settings in {path}: {error}") from None
