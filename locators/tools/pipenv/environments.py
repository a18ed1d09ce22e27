"""Finding Pipenv's environments, and telling them from others.

Each holds its project's path in ``.project``. So may one of virtualenvwrapper's, in the same
folder, but that ends with a newline and Pipenv's does not. From 2026.20 the project gets a
``.venv`` file too, so it keeps its environment after a move, when ``.project`` is out of date.
"""

import os
from collections.abc import Iterator

from pyroost.locators.common.project_tools import folders_in, named_like, path_in_file
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool, real_folders
from pyroost.locators.layouts.locator import Claim, Layout, Locator
from pyroost.locators.layouts.projects import DOT_VENV, dot_venv_target, redirect_text
from pyroost.locators.tools.pipenv import choosing, settings

_LINK = ".project"
_WROTE_REDIRECT = ".pipenv-redirect"


def find(context: Context) -> Iterator[str]:
    return folders_in({settings.home(None, context), settings.default_home(context)}, context)


def claim(layout: Layout, context: Context) -> Claim | None:
    if _LINK not in layout.names:
        return None
    disk = context.disk
    if layout.folder_name == DOT_VENV and settings.is_used_by(layout.parent, context):
        return Claim("pipenv", find_tool("pipenv", context), project=layout.parent)
    link = os.path.join(layout.prefix, _LINK)
    project = path_in_file(link, None, context)
    if project is None:
        return None
    # The hash still tells when the project is gone.
    manifest = settings.manifest(project, context)
    manifests = {manifest, *(os.path.join(project, name) for name in settings.MANIFESTS)}
    hashed = layout.folder_name.startswith(tuple(map(settings.stem, manifests)))
    if not (hashed or _WROTE_REDIRECT in layout.names):
        ours = layout.parent in disk.shared(_unshared_homes, context=context)
        ours = ours or not (disk.text(link) or "").endswith("\n")
        if not (ours and disk.is_file(manifest)):
            return None
    return Claim("pipenv", find_tool("pipenv", context), project=disk.real(project))


def _unshared_homes(context: Context) -> frozenset[str]:
    """Pipenv's default folder, unless virtualenvwrapper may use it too."""
    shared = context.windows or context.variable("WORKON_HOME")
    return real_folders([] if shared else [settings.default_home(context)], context)


def owned(project: str, context: Context) -> list[str]:
    if not settings.is_used_by(project, context):
        # `pipenv run` alone makes an environment, and leaves nothing but the redirect.
        is_redirected = context.disk.listing(project).get(DOT_VENV) == "file"
        target = dot_venv_target(project, context) if is_redirected else None
        return [target] if target and _WROTE_REDIRECT in context.disk.listing(target) else []
    context = settings.with_dot_env(project, context)
    stem = settings.stem(settings.manifest(project, context))
    central = named_like(stem, settings.home(project, context), context)
    if not redirect_text(project, context):
        return central
    return [*central, choosing.location(project, context)[0]]


LOCATOR = Locator(
    manager="pipenv",
    kinds={"pipenv": "Pipenv"},
    pet_tools={"pipenv": "Pipenv"},
    variables=settings.VARIABLES,
    find=find,
    styles=("venv",),
    claim=claim,
    markers=settings.MANIFESTS,
    owned=owned,
    prefer=choosing.prefer,
    root_files=(settings.PIPFILE,),
    root_table="pipenv",
    role="project",
    lock_file=settings.PIPFILE_LOCK,
    has_own_pylock=settings.has_own_pylock,
    ignores_path=True,
    own_names_in_redirects=True,
    outranks_redirect=choosing.outranks_redirect,
    create=settings.INSTALL,
    on_redirect=choosing.on_redirect,
    sync=choosing.sync,
)
