"""Pythons on PATH and in the system's own folders. What no tool claims is ``system``."""

import os
from collections.abc import Iterator

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import COMMON_VARIABLES
from pyroost.locators.layouts import probe
from pyroost.locators.layouts.interpreters import python_names
from pyroost.locators.layouts.locator import Discovery, Locator
from pyroost.locators.layouts.probe import system_folders
from pyroost.locators.packages import site_folders


def find(context: Context) -> Iterator[str]:
    for folder in dict.fromkeys([*context.path, *system_folders(context)]):
        for name in python_names(context.disk.listing(folder)):
            if not context.disk.is_folder(path := os.path.join(folder, name)):
                yield path


LOCATOR = Locator(
    manager="system",
    kinds={"system": None},
    variables=(*COMMON_VARIABLES, *probe.VARIABLES, *site_folders.VARIABLES),
    discovery=Discovery(find=find),
)
