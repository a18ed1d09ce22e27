"""mise's installations are in ``<data>/installs/python/<version>``.

Links such as ``3.12`` and ``latest`` lie beside the versions. Its shims are links to mise itself.
"""

import os
from collections.abc import Iterator

from pyroost.locators.common.belongings import removing_version
from pyroost.locators.common.version_managers import (
    installation_claim,
    installations_in,
    is_asdf_shims,
    shim_folders_on_path,
    shims_lead,
    version_folder,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool, local_app_data, real_folders, xdg_data
from pyroost.locators.layouts.interpreters import python_names
from pyroost.locators.layouts.locator import Claim, Layout, Locator, Preference
from pyroost.locators.model.record import is_within
from pyroost.locators.tools.mise import choosing, settings


def _is_own_shims(folder: str, context: Context) -> bool:
    disk = context.disk
    targets = (disk.real(os.path.join(folder, n)) for n in python_names(disk.listing(folder)))
    if any(os.path.basename(target) == "mise" for target in targets):
        return True
    installs = os.path.join(os.path.dirname(disk.real(folder)), "installs")
    asdf_roots = real_folders(
        [context.variable_path("ASDF_DATA_DIR"), context.in_home(".asdf")], context
    )
    is_asdfs = os.path.dirname(installs) in asdf_roots or is_asdf_shims(folder, context)
    return disk.is_folder(installs) and not is_asdfs


def _roots(context: Context) -> list[str]:
    local = context.windows and not context.variable_path("XDG_DATA_HOME")
    on_path = [each for each in shim_folders_on_path(context) if _is_own_shims(each, context)]
    roots = [
        context.variable_path("MISE_DATA_DIR"),
        *(os.path.dirname(context.disk.real(folder)) for folder in on_path),
        os.path.join(local_app_data(context) if local else xdg_data(context), "mise"),
    ]
    return list(dict.fromkeys(filter(None, roots)))


def _folders(variable: str, name: str, context: Context) -> list[str]:
    usual = [os.path.join(root, name) for root in context.disk.shared(_roots, context=context)]
    return list(filter(None, [context.variable_path(variable), *usual]))


def _version_folders(context: Context) -> list[str]:
    """The user's own, and then those that mise shares between users."""
    folders = _folders("MISE_INSTALLS_DIR", "installs", context)
    system = context.variable_path("MISE_SYSTEM_DATA_DIR")
    if system or not context.windows:
        folders.append(os.path.join(system or context.root + "/usr/local/share/mise", "installs"))
    shared = settings.as_list(context.variable("MISE_SHARED_INSTALL_DIRS"), os.pathsep)
    folders += filter(None, map(context.expand, shared))
    return [os.path.join(folder, "python") for folder in folders]


def find(context: Context) -> Iterator[str]:
    for folder in _version_folders(context):
        yield from installations_in(folder, context)


def shims(context: Context) -> list[str]:
    return _folders("MISE_SHIMS_DIR", "shims", context)


def claim(layout: Layout, context: Context) -> Claim | None:
    folder = version_folder(layout)
    if os.path.dirname(folder) not in real_folders(_version_folders(context), context):
        return None
    return installation_claim(find_tool("mise", context), folder)


def _is_installed(context: Context) -> bool:
    has_versions = any(map(context.disk.is_folder, _version_folders(context)))
    return has_versions or find_tool("mise", context).executable is not None


def _view(start: str, context: Context) -> "choosing.View":
    return choosing.View(start, _version_folders(context), context)


def prefer(project: str, context: Context) -> Preference | None:
    """mise's whole choice, if a file of this folder speaks of Python. One above may have a say."""
    if not settings.may_have_files(project, context):
        return None
    start = context.start if context.start and is_within(context.start, project) else project
    view = context.disk.shared(_view, start, context=context)
    files = [each for each in view.files if each.folder == project and view.speaks_of_python(each)]
    if not files or not _is_installed(context):
        return None
    if not files[0].is_toml:
        asdf = [each for each in shim_folders_on_path(context) if is_asdf_shims(each, context)]
        if shims_lead(asdf, context):
            return None
    return view.choice(project)


def default(context: Context) -> Preference | None:
    if not shims_lead(shims(context), context):
        return None
    home = context.disk.real(context.home)
    return context.disk.shared(_view, context.start or home, context=context).choice(home)


LOCATOR = Locator(
    manager="mise",
    kinds={"mise": None},
    variables=(
        *("MISE_DATA_DIR", "MISE_INSTALLS_DIR", "MISE_SHIMS_DIR", "MISE_SYSTEM_DATA_DIR"),
        *("MISE_SHARED_INSTALL_DIRS", "MISE_PYTHON_VERSION", "ASDF_DATA_DIR", *settings.VARIABLES),
    ),
    find=find,
    styles=("base",),
    claim=claim,
    shims=shims,
    prefer=prefer,
    default=default,
    project_files=("mise.toml", ".mise.toml"),
    role="version",
    plan_removal=removing_version,
)
