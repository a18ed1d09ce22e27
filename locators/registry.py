"""The locators in ``tools/``, in the order in which they may claim an environment."""

import importlib
import os
from functools import cache

from pyroost.locators import tools
from pyroost.locators.locator import Locator
from pyroost.locators.record import WORKSPACE

_LISTED_FIRST = ("system", "venv", "conda", "poetry", "pipenv", "pyenv", "pixi", "uv", "script")


@cache
def all_locators() -> tuple[Locator, ...]:
    files = sorted(os.listdir(tools.__path__[0]))
    names = [file[:-3] for file in files if file.endswith(".py") and not file.startswith("_")]
    found = [importlib.import_module(f"{tools.__name__}.{name}").LOCATOR for name in names]
    return tuple(sorted(found, key=lambda locator: locator.rank))


@cache
def locators_for(platform: str) -> tuple[Locator, ...]:
    return tuple(each for each in all_locators() if platform in (each.platforms or (platform,)))


def manager_names(platform: str) -> list[str]:
    """The built-in managers, in the order in which reports list them."""
    names = {locator.manager for locator in locators_for(platform)}
    first = [name for name in _LISTED_FIRST if name in names]
    return [*first, WORKSPACE, *sorted(names.difference(first))]
