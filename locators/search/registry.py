"""The table of tools, and the reader that carries it down to the layers below."""

from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.overlap import Reads
from pyroost.locators.disk.programs import Runner
from pyroost.locators.disk.reader import Reader, Tools
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.locator import Locator
from pyroost.locators.model.record import WORKSPACE
from pyroost.locators.tools import (
    asdf,
    cached,
    conda,
    direnv,
    hatch,
    homebrew,
    macos,
    mise,
    nox,
    pdm,
    pipenv,
    pipx,
    pixi,
    poetry,
    pyenv,
    script,
    search_paths,
    system,
    tox,
    venv,
    windows_registry,
    windows_store,
    winpython,
)
from pyroost.locators.tools.uv import projects as uv_projects
from pyroost.locators.tools.uv import pythons as uv_pythons
from pyroost.locators.tools.uv import scripts as uv_scripts
from pyroost.locators.tools.uv import tools as uv_tools

LOCATORS = (
    script.LOCATOR,
    cached.UVX_LOCATOR,
    cached.PIPX_LOCATOR,
    cached.PIXI_LOCATOR,
    cached.PRE_COMMIT_LOCATOR,
    pixi.LOCATOR,  # its environments are conda's in form
    pyenv.LOCATOR,
    conda.LOCATOR,
    mise.LOCATOR,
    asdf.LOCATOR,
    # These leave a mark of their own, whichever project an environment lies in.
    pipx.LOCATOR,
    uv_tools.LOCATOR,
    uv_scripts.LOCATOR,
    tox.LOCATOR,
    nox.LOCATOR,
    # The tools that run projects.
    uv_projects.LOCATOR,
    poetry.LOCATOR,
    pdm.LOCATOR,
    pipenv.LOCATOR,
    hatch.LOCATOR,
    uv_pythons.LOCATOR,
    uv_projects.VENV_LOCATOR,  # many of those above have uv make their environments
    direnv.LOCATOR,
    homebrew.LOCATOR,
    macos.LOCATOR,
    windows_store.LOCATOR,
    winpython.LOCATOR,
    windows_registry.LOCATOR,  # after every tool that also registers what it installs
    # These take whatever is left.
    venv.LOCATOR,
    search_paths.LOCATOR,
    system.LOCATOR,
)
"""Where two tools claim one environment, or have an equal say in one project, the earlier wins."""


def new_reader(calls: Calls | None = None, runner: Runner | None = None) -> Reader:
    """A reader for one scan, with which environments can be identified."""
    return Reader(Reads(calls or Calls()), runner, Tools(LOCATORS, identify))


def locators_for(platform: str) -> list[Locator]:
    """For use outside a scan. Inside one there is ``locators_of``."""
    return [each for each in LOCATORS if each.runs_on(platform)]


def manager_names(platform: str) -> list[str]:
    """The built-in managers, in the order in which reports list them."""
    return sorted({WORKSPACE, *(locator.manager for locator in locators_for(platform))})
