"""Make what lies around a moved environment follow it: kernels, links and tools' selections.

After a move, all that pyroost can find is corrected. After a copy the original is still in use,
so only what was copied along is: the files in the environment, and in its project.
What cannot be corrected is named in a warning.
"""

import os
import re
from collections.abc import Iterable, Iterator

from pyroost.features.kernels import SPEC, kernel_folders
from pyroost.features.projects import known_projects
from pyroost.features.repair import rewrite_paths
from pyroost.features.repair.rewrite_paths import Follow, Rewrite
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import real_folders, xdg_data
from pyroost.locators.layouts.executables import mentions
from pyroost.locators.layouts.projects import (
    DOT_VENV,
    dot_venv_target,
    project_around,
    redirect_text,
)
from pyroost.locators.model.plan import Link, Plan, Write
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.tools.venv import usual_folders

_SELECTIONS: dict[str, Rewrite | None] = {
    **dict.fromkeys((".pdm-python", ".python-version"), rewrite_paths.in_lines),
    **dict.fromkeys((".pdm.toml", ".vscode/settings.json"), rewrite_paths.in_json),
    **dict.fromkeys(("mise.toml", ".mise.toml", "mise.local.toml"), rewrite_paths.in_json),
    **dict.fromkeys((".envrc", ".tool-versions")),
}
"""A project's files that may name its Python. Those with ``None`` are left to the user."""
_BIN_VARIABLES = ("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR", "XDG_BIN_HOME")
_COMPLETIONS = ("bash-completion/completions", "zsh/site-functions", "fish/vendor_completions.d")


def following_the_move(
    plan: Plan, former: str, listed: tuple[Environment, ...], context: Context
) -> Plan:
    """Add the steps for all that leads to ``former``, where the plan's environment was made."""
    return _References(plan, former, context).corrected(listed)


class _References:
    """Builds up a plan. A path that an earlier step writes to is left to that step."""

    def __init__(self, plan: Plan, former: str, context: Context) -> None:
        self._plan, self._prefix = plan, plan.prefix
        self._context, self._disk = context, context.disk
        self._former = former
        self._spellings = (former, self._own_path(former))
        self._done = {step.path for step in plan.steps if isinstance(step, Write | Link)}

    def corrected(self, listed: tuple[Environment, ...]) -> Plan:
        context, disk = self._context, self._disk
        for folder in kernel_folders([self._prefix], context, shared=False):
            if is_within(disk.real(os.path.join(folder, SPEC)), self._prefix):
                self._rewrite(os.path.join(folder, SPEC), _in_kernel)
        parent = os.path.dirname(self._prefix)
        project = project_around(parent, context)
        # A file there is a redirect, which has taken the place of the folder.
        if disk.kind(self._former) not in ("missing", "file") or disk.is_forbidden(self._former):
            if project and not any(is_within(each, project) for each in self._spellings):
                self._of_project(project)
            return self._plan
        prefixes = [record.prefix for record in listed if record.prefix]
        for folder in kernel_folders(prefixes, context, shared=True):
            self._rewrite(os.path.join(folder, SPEC), _in_kernel)
        left = os.path.dirname(self._former)
        near = real_folders([project or parent, project_around(left, context) or left], context)
        for folder in sorted(near | known_projects(listed, context)):
            self._of_project(folder)
        for path in self._children(_program_folders(context)):
            self._relink(path)
            if disk.own_kind(path) == "file" and self._is_launcher(path):
                self._rewrite(path, rewrite_paths.in_shebang)
        for path in self._children([parent, *_link_folders(context)]):
            self._relink(path)
        return self._plan

    def _of_project(self, project: str) -> None:
        names = self._disk.listing(project)
        for name in sorted(name for name, kind in names.items() if kind == "link"):
            self._relink(os.path.join(project, name))
        self._redirect(project)
        for name, rewrite in _SELECTIONS.items():
            path = os.path.join(project, name)
            if name.partition("/")[0] in names and is_within(self._disk.real(path), project):
                self._rewrite(path, rewrite)

    def _redirect(self, project: str) -> None:
        """A ``.venv`` file. Its line may be relative, or start from home."""
        file, line = os.path.join(project, DOT_VENV), redirect_text(project, self._context)
        target = dot_venv_target(project, self._context)
        if not (line and target and self._disk.own_kind(file) == "file"):
            return
        if (moved := self._follow(target)) != target:
            if not line.startswith(("/", "~")):
                # Pipenv would take a bare name for one of its own environments.
                moved = f"./{os.path.relpath(moved, project)}/"
            whole_line = re.compile(rf"(?m)^(\ufeff?[ \t]*){re.escape(line)}")
            self._rewrite(file, lambda text, _: whole_line.sub(lambda m: m[1] + moved, text, 1))

    def _relink(self, path: str) -> None:
        target = self._disk.link_target(path)
        if target is None or (moved := self._follow(target)) == target:
            return
        text = self._disk.call(os.readlink, path)
        if not os.path.isabs(text):
            moved = os.path.relpath(moved, os.path.dirname(path))
        # `use` knows its own links by the slash at their end.
        self._add(Link(path, moved.rstrip(os.sep) + os.sep * text.endswith(os.sep)))

    def _rewrite(self, spelled: str, rewrite: Rewrite | None) -> None:
        path = self._disk.real(spelled)  # a kernel may be a link into the user's dotfiles
        if path in self._done or self._disk.text(path) is None:
            return
        text = self._disk.read_bytes(path).decode(errors="surrogateescape")
        new = rewrite(text, self._follow) if rewrite else text
        if new != text:
            self._add(Write(path, new))
        self._done.add(path)
        remains = rf"(?<![\w.-]){re.escape(self._former)}(?![\w.-])"
        if re.search(remains, new.replace(self._prefix + os.sep, "")):
            self._plan = self._plan.warning(f"{path} still names {self._former}: edit it by hand")

    def _add(self, step: Write | Link) -> None:
        if step.path in self._done:
            return
        self._done.add(step.path)
        if self._disk.call(_may_write, os.path.dirname(step.path)):
            self._plan = self._plan.adding(step)
        else:
            warning = f"{step.path} still leads to {self._former}, as you may not change it"
            self._plan = self._plan.warning(warning)

    def _follow(self, path: str) -> str:
        """The new place of a path in the former environment. Any other path stays."""
        if is_within(path, self._prefix):
            return path
        plain = os.path.normpath(path) if os.pardir in path.split(os.sep) else path
        for former in self._spellings:
            if is_within(plain, former):
                return self._prefix + plain[len(former) :]
        return path

    def _is_launcher(self, path: str) -> bool:
        is_named = mentions(path, [self._former + os.sep], self._context)
        return is_named and self._disk.read_head(path).startswith(b"#!")

    def _children(self, folders: Iterable[str | None]) -> Iterator[str]:
        for folder in sorted(real_folders(folders, self._context)):
            if not is_within(folder, self._prefix):
                yield from (os.path.join(folder, n) for n in sorted(self._disk.listing(folder)))

    def _own_path(self, path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(self._disk.real(folder), name)


def _in_kernel(text: str, follow: Follow) -> str:
    """A kernel's ``env`` may hold lists of paths, such as PATH."""

    def follow_each(paths: str) -> str:
        return os.pathsep.join(map(follow, follow(paths).split(os.pathsep)))

    return rewrite_paths.in_json(text, follow_each)


def _program_folders(context: Context) -> list[str | None]:
    """Where launchers are put, by hand or by pipx and uv."""
    own = [each for each in context.path if is_within(each, context.home)]
    usual = (context.in_home(".local", "bin"), context.root + "/usr/local/bin")
    return [*own, *usual, *map(context.variable_path, _BIN_VARIABLES)]


def _link_folders(context: Context) -> list[str]:
    """Where a link gives an environment a name, or exposes its manuals and completions."""
    share = context.in_home(".local", "share")
    manuals = context.variable_path("PIPX_MAN_DIR") or os.path.join(share, "man")
    completions = context.variable_path("PIPX_COMPLETION_DIR") or xdg_data(context)
    pyenv = context.variable_path("PYENV_ROOT") or context.in_home(".pyenv")
    return [
        *(context.home, *usual_folders(context), os.path.join(pyenv, "versions")),
        *context.disk.children(manuals),
        *(os.path.join(completions, each) for each in _COMPLETIONS),
    ]


def _may_write(folder: str) -> bool:
    return os.access(folder, os.W_OK)
