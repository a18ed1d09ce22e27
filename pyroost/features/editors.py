"""``editor``: put pyroost in VS Code and its relatives, or take it out.

An editor with the Python Environments extension gets pyroost's own extension. One without it, or
without Microsoft's finder, PET, gets ``pyroost-pet`` in that one's place. The new finder is made
beside the old one, and is tried there. One rename then swaps them, so the editor never finds the
place empty or half written.

An update deletes the folder that held our finder, with every trace of it. Only a *note* that is
kept elsewhere can tell that from an editor which was never set up. Notes are a stored format (see
docs/reference/editors.md).
"""

from __future__ import annotations

import json
import os
import re
import shutil
import sysconfig
from collections.abc import Iterator
from hashlib import sha256
from itertools import count
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.change.steps import Interrupted, current_call
from pyroost.features import vscode
from pyroost.features.changing import apply, apply_in_time, settle_journal
from pyroost.features.text import quote_posix
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_json
from pyroost.locators.disk.places import find_tool, local_app_data, state_folder, xdg_data
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.layouts.executables import inspect_program
from pyroost.locators.model.notices import BadInput, as_warnings
from pyroost.locators.model.plan import Call, Plan, Remove, Result, Step, Update, Write
from pyroost.locators.model.record import is_within
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes.capture import capture_line

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller


PROGRAM = "pyroost-pet"
NOTE_FORMAT = 1
ANSWER_TIMEOUT = 30.0
"""As long as the extension waits."""

ENVIRONMENTS = "ms-python.vscode-python-envs"
"""The Python Environments extension. If it has no finder of its own, it runs ``PYTHON``'s."""
PYTHON = "ms-python.python"
POSITRON = "positron-python"
"""Positron's fork of ``PYTHON``. It is built in, so its folder's name has no version."""

_TOOLS = "python-env-tools"
_VERSIONED = re.compile(rf"({re.escape(ENVIRONMENTS)}|{re.escape(PYTHON)})-\d")
_ENTRY_POINT = b"pyroost.pet.main"
_MAX_LAUNCHER = 1 << 20
# An editor that is started from the desktop has none of these, so the finder must do without.
_OF_THE_SHELL = ("PYTHONPATH", "PYTHONHOME")

# Each has a folder named "extensions". A server is the half that runs over SSH, in WSL or in a
# container.
_IN_HOME = {
    ".vscode": "VS Code",
    ".vscode-server": "VS Code server",
    ".vscode-insiders": "VS Code Insiders",
    ".vscode-server-insiders": "VS Code Insiders server",
    ".vscode-oss": "VSCodium",
    ".vscodium-server": "VSCodium server",
    ".cursor": "Cursor",
    ".cursor-server": "Cursor server",
    ".positron": "Positron",
    ".positron-server": "Positron server",
}
_POSITRON_FOR_EVERYONE = {
    "linux": "/usr/share/positron/resources/app/extensions",
    "darwin": "/Applications/Positron.app/Contents/Resources/app/extensions",
    "win32": r"C:\Program Files\Positron\resources\app\extensions",
}

State = Literal["installed", "not-installed", "undone", "broken"]


class Editor(Struct, frozen=True):
    """One place where an editor keeps extensions."""

    name: str | None
    """``None`` for a folder that only the user knows of."""
    folder: str
    holds_releases: bool = False
    """``folder`` holds whole releases of the editor, each with its built-in extensions."""
    shared: bool = False
    """All of the machine's users run it, so it is changed only if the user names it."""

    def extension_folders(self, context: Context) -> list[str]:
        if not self.holds_releases:
            return [self.folder]
        return [os.path.join(each, "extensions") for each in context.disk.children(self.folder)]


class Extension(Struct, frozen=True):
    """One version of an extension that runs PET."""

    folder: str
    finder: str
    """The path that it runs, whether or not anything is there."""
    in_use: bool
    """It is not an old version that awaits deletion, nor one whose work another has taken over."""
    takes_managers: bool
    """pyroost's own extension can register with it."""
    needs_our_finder: bool
    """It has no finder of Microsoft's to run, or there is no other way into it."""


class FinderStatus(Struct, frozen=True):
    """How far pyroost is set up in one Python extension of one editor."""

    editor: str | None
    extension: str
    finder: str
    state: State
    target: str | None = None
    """The ``pyroost-pet`` that ``finder`` links to."""
    problem: str | None = None
    remedy: str | None = None
    manager: str | None = None
    """The folder of pyroost's own extension."""


class EditorReport(Struct, frozen=True, kw_only=True):
    """How far pyroost is set up in each editor, and what was changed."""

    schema: int = 1
    complete: bool
    warnings: tuple[str, ...]
    finders: tuple[FinderStatus, ...]
    """As they are once the changes have been made."""
    changes: tuple[Result, ...] = ()


class Swaps(Struct, frozen=True):
    """The plans of one ``install`` or ``uninstall``."""

    plans: tuple[Plan, ...]
    """One for each editor that has something to change."""
    passed_over: tuple[str, ...] = ()
    """Why other editors are left as they are."""


async def status(caller: Caller, named: tuple[str, ...], deadline: Deadline) -> EditorReport:
    """Tell how far pyroost is set up in each editor.

    ``named`` are the extensions folders to look in. With none, it is the usual ones.
    """
    outcome = await caller.read(read_statuses, named, deadline=deadline, cached=False)
    complete = outcome.status == "ok"
    shortfalls = () if complete else (f"editors may be missing: {outcome.reason}",)
    warnings = (*as_warnings(outcome.notices), *shortfalls)
    return EditorReport(complete=complete, warnings=warnings, finders=tuple(outcome.value))


async def install(
    caller: Caller, named: tuple[str, ...], scripts: str, deadline: Deadline, *, dry_run: bool
) -> EditorReport:
    """Put pyroost in each editor. ``scripts`` is where ``pyroost`` was started from."""
    if not dry_run:
        deadline = await settle_journal(caller, deadline)
    planned = await caller.read(plan_installing, named, scripts, deadline=deadline, cached=False)
    return await _swap(caller, planned.value, named, deadline, dry_run)


async def uninstall(
    caller: Caller, named: tuple[str, ...], deadline: Deadline, *, dry_run: bool
) -> EditorReport:
    """Take pyroost's extension out of each editor, and give it its own finder back."""
    if not dry_run:
        deadline = await settle_journal(caller, deadline)
    planned = await caller.read(plan_uninstalling, named, deadline=deadline, cached=False)
    return await _swap(caller, planned.value, named, deadline, dry_run)


async def package(caller: Caller, path: str, deadline: Deadline) -> None:
    """Write pyroost's extension to the absolute ``path``, as a VSIX."""
    planned = await caller.read(vscode.plan_packaging, path, deadline=deadline, cached=False)
    await apply_in_time(caller, planned.value, deadline)


async def _swap(
    caller: Caller, swaps: Swaps, named: tuple[str, ...], deadline: Deadline, dry_run: bool
) -> EditorReport:
    """Apply the plans, and then look again with the time afresh."""
    if dry_run or not swaps.plans:
        changes = [Result.unapplied(plan) for plan in swaps.plans]
    else:
        changes = await apply(caller, swaps.plans)
    after = await status(caller, named, caller.deadline_after(deadline.length))
    left = [warning for change in changes for warning in change.warnings]
    warnings = (*after.warnings, *swaps.passed_over, *left)
    return replace(after, changes=tuple(changes), warnings=warnings)


# Where editors keep their extensions


def extension_running(program: str) -> str | None:
    """The extension whose finder this path is, if it is one's."""
    return _extension_in(re.split(r"[/\\]", program.rpartition(_TOOLS)[0].rstrip("/\\"))[-1])


def _extension_in(folder_name: str) -> str | None:
    """Which of the three a folder such as ``ms-python.python-2026.4.0-linux-x64`` holds."""
    if folder_name == POSITRON:
        return POSITRON
    match = _VERSIONED.match(folder_name)
    return match[1] if match else None


def _finder_within(extension: str, *, windows: bool) -> tuple[str, ...]:
    """The way from the extension's folder to the program that it runs. No setting changes it."""
    name = "pet.exe" if windows else "pet"
    return (_TOOLS, name) if extension == POSITRON else (_TOOLS, "bin", name)


def _editors_with_extensions(
    context: Context, named: tuple[str, ...]
) -> list[tuple[Editor, list[Extension]]]:
    """Each editor, with its extensions. Raises ``BadInput`` if a named one cannot be listed."""
    for folder in named:
        try:
            context.disk.read_listing(folder)
        except OSError as error:
            if context.disk.kind(folder) != "unknown" and not context.disk.blocked_paths:
                raise BadInput(f"cannot read the folder {folder}: {error.strerror}") from None
    return [
        (editor, [e for f in editor.extension_folders(context) for e in _extensions(f, context)])
        for editor in _editors(context, named)
    ]


def _editors(context: Context, named: tuple[str, ...]) -> list[Editor]:
    """Those whose folders are ``named``. With none, the usual ones and those that are noted."""
    disk = context.disk
    usual: dict[str, Editor] = {}
    for editor in _usual(context):
        usual.setdefault(disk.real(editor.folder), editor)  # people link one editor's to another's
    if named:
        wanted = {disk.real(folder): folder for folder in named}
        return [usual.get(real) or Editor(None, folder) for real, folder in wanted.items()]
    for folder in _noted_folders(context):
        usual.setdefault(disk.real(folder), Editor(None, folder))
    return list(usual.values())


def _usual(context: Context) -> Iterator[Editor]:
    for folder, name in _IN_HOME.items():
        yield Editor(name, context.in_home(folder, "extensions"))
    yield Editor("code-server", os.path.join(xdg_data(context), "code-server", "extensions"))
    yield Editor("Positron server", context.in_home(".positron-server", "bin"), holds_releases=True)
    if context.windows:
        program = os.path.join(local_app_data(context), "Programs", "Positron")
        yield Editor("Positron", os.path.join(program, "resources", "app", "extensions"))
    if for_everyone := _POSITRON_FOR_EVERYONE.get(context.platform):
        yield Editor("Positron", context.root + for_everyone, shared=True)


def _extensions(folder: str, context: Context) -> list[Extension]:
    held = {
        name: extension
        for name in sorted(context.disk.listing(folder))
        if (extension := _extension_in(name)) and context.disk.is_folder(os.path.join(folder, name))
    }
    # The editor lists here what it has updated or uninstalled, and deletes that at a later start.
    obsolete = read_json(os.path.join(folder, ".obsolete"), context) if held else {}
    current = {name for name in held if not obsolete.get(name)}
    finders = {
        name: os.path.join(folder, name, *_finder_within(extension, windows=context.windows))
        for name, extension in held.items()
    }
    has_pet = any(_has_pet(finders[name], context) for name in current)
    if any(held[name] == ENVIRONMENTS for name in current):
        current = {name for name in current if held[name] != PYTHON}
    return [
        Extension(
            folder=os.path.join(folder, name),
            finder=finders[name],
            in_use=name in current,
            takes_managers=extension == ENVIRONMENTS,
            needs_our_finder=extension != ENVIRONMENTS or not has_pet,
        )
        for name, extension in held.items()
    ]


def _has_pet(finder: str, context: Context) -> bool:
    """Whether PET is there, or has been kept beside ours. Builds on Open VSX have none."""
    paths = (finder, _original_of(finder))
    return any(context.disk.is_file(path) and not _is_ours(path, context) for path in paths)


def _note_of(editor: Editor, context: Context) -> str:
    """The file whose presence says that the user wants pyroost in this editor."""
    key = sha256(os.fsencode(context.disk.real(editor.folder))).hexdigest()[:16]
    return os.path.join(_notes(context), key + ".json")


def _noted_folders(context: Context) -> Iterator[str]:
    notes = _notes(context)
    for name in sorted(context.disk.listing(notes)):
        if not name.endswith(".json"):
            continue
        path = os.path.join(notes, name)
        note = read_json(path, context)
        folder = context.expand(lookup_text(note, "folder") or "")
        if folder and lookup(note, "format") == NOTE_FORMAT:
            yield folder
        else:
            message = f"ignored {path}, which is damaged or from a later pyroost"
            context.disk.notes.notice("note-unreadable", message, path)


def _notes(context: Context) -> str:
    return os.path.join(state_folder(context), "editors")


# How far each one is set up


def read_statuses(context: Context, named: tuple[str, ...]) -> list[FinderStatus]:
    """The errand: a status for each extension in use, unless its folder did not answer."""
    statuses = []
    for editor, extensions in _editors_with_extensions(context, named):
        ours = [each for each in extensions if _is_ours(each.finder, context)]
        # A link that was made by hand has no note.
        wanted = bool(ours) or context.disk.is_file(_note_of(editor, context))
        for extension in extensions:
            if extension.in_use and context.disk.own_kind(extension.finder) != "unknown":
                statuses.append(_status(editor, extension, wanted, context))
    return statuses


def _status(editor: Editor, extension: Extension, wanted: bool, context: Context) -> FinderStatus:
    finder, is_ours = extension.finder, _is_ours(extension.finder, context)
    manager = vscode.installed_in(editor.folder, context) if extension.takes_managers else None
    program = (manager and vscode.program_of(manager, context)) or ""
    state: State = "installed"
    problem = None
    if not (wanted or manager):
        state = "not-installed"
    elif is_ours and (fault := _why_it_cannot_start(finder, context)):
        state, problem = "broken", f"its finder cannot start: {fault}"
    elif os.path.isabs(program) and (fault := _why_it_cannot_start(program, context)):
        state, problem = "broken", f"its extension cannot start pyroost: {fault}"
    elif extension.takes_managers and not manager:
        state, problem = "undone", "it does not have pyroost's extension"
    elif wanted and extension.needs_our_finder and not is_ours:
        state, problem = "undone", f"it no longer runs {PROGRAM}, as happens after an update"
    target = context.disk.link_target(finder) if is_ours else None
    remedy = f"run `{_install_command(editor)}`, and reload the window" if problem else None
    return FinderStatus(
        editor.name, extension.folder, finder, state, target, problem, remedy, manager
    )


def _is_ours(finder: str, context: Context) -> bool:
    """Whether it is a link to ``pyroost-pet``, even a dangling one, or a copy of that launcher."""
    target = context.disk.link_target(finder)
    if target and os.path.basename(target).removesuffix(".exe") == PROGRAM:
        return True
    try:
        return _ENTRY_POINT in context.disk.read_bytes(finder, _MAX_LAUNCHER)
    except OSError:  # PET itself is far larger
        return False


def _why_it_cannot_start(program: str, context: Context) -> str | None:
    real, kind = context.disk.resolve(program)
    if kind == "missing":
        return f"{real} is gone"
    problem = inspect_program(real, context).problem
    return problem.message if problem else None


def _install_command(editor: Editor) -> str:
    """The command that installs pyroost in this editor, and in no other."""
    return f"pyroost editor install --extensions-dir {quote_posix(editor.folder)}"


# Planning


def plan_installing(context: Context, named: tuple[str, ...], scripts: str) -> Swaps:
    """The errand behind ``install``."""
    plans, passed_over = [], []
    for editor, extensions in _editors_with_extensions(context, named):
        if not any(each.in_use for each in extensions):
            if named and not context.disk.blocked_paths:
                raise BadInput(f"{editor.folder} holds no Python extension that runs PET")
        elif editor.shared and not named:
            command = _install_command(editor)
            passed_over.append(f"all users share {editor.name}, so only `{command}` changes it")
        else:
            plans.append(_plan(editor, _installing(editor, extensions, scripts, context), context))
    return Swaps(tuple(plans), tuple(passed_over))


def plan_uninstalling(context: Context, named: tuple[str, ...]) -> Swaps:
    """The errand behind ``uninstall``. It takes in old versions, which an editor may go back to."""
    plans = []
    for editor, extensions in _editors_with_extensions(context, named):
        noted = context.disk.is_file(_note_of(editor, context))
        if editor.shared and not (named or noted):
            continue
        if noted or extensions or vscode.installed_in(editor.folder, context):
            plan = _plan(editor, _uninstalling(editor, extensions, context), context)
            plans += [plan] if plan.steps or plan.refusals else []
    return Swaps(tuple(plans))


def _installing(
    editor: Editor, extensions: list[Extension], scripts: str, context: Context
) -> Iterator[Step]:
    in_use = [each for each in extensions if each.in_use]
    if any(each.takes_managers for each in in_use):
        program = _our_program("pyroost", scripts, context)
        yield from vscode.installing(editor.folder, program, context)
    for each in extensions:
        if not each.needs_our_finder:
            yield from _swap_out(each.finder, context)
        elif each.in_use:
            yield from _swap_in(_our_program(PROGRAM, scripts, context), each.finder, context)
    text = json.dumps({"format": NOTE_FORMAT, "folder": editor.folder}) + "\n"
    yield Write(_note_of(editor, context), text)


def _uninstalling(editor: Editor, extensions: list[Extension], context: Context) -> Iterator[Step]:
    yield from vscode.uninstalling(editor.folder, context)
    for each in extensions:
        yield from _swap_out(each.finder, context)
    if context.disk.is_file(note := _note_of(editor, context)):
        yield Remove(note)


def _our_program(name: str, scripts: str, context: Context) -> str:
    """Find one of our programs, preferring the one beside ``pyroost`` as it was started.

    Where that is an installer's link, such as pipx's in ``~/.local/bin``, it outlasts an upgrade,
    and the file behind it may not.
    """
    for folder in (scripts, sysconfig.get_path("scripts")):
        path = os.path.join(folder, name + (".exe" if context.windows else ""))
        if context.disk.is_file(path):
            return path
    if on_path := find_tool(name, context).executable:
        return on_path
    raise BadInput(f"{name} is neither in {scripts} nor on PATH: install pyroost again")


def _plan(editor: Editor, steps: Iterator[Step], context: Context) -> Plan:
    """What is wrong with one editor refuses its plan, and holds up no other's."""
    plan = Plan(action="use", prefix=context.disk.real(editor.folder))
    try:
        plan = plan.adding(*steps)
    except BadInput as error:
        return plan.refusing("bad-input", str(error))
    # What did not answer would look absent, and an original could then be overwritten.
    for place in sorted(context.disk.blocked_paths):
        if is_within(place, plan.prefix) or is_within(plan.prefix, place):
            return plan.refusing("unread", f"no answer from {place}")
    return with_fingerprint(plan, context)


def _swap_in(program: str, finder: str, context: Context) -> list[Step]:
    stem, suffix = os.path.splitext(finder)
    new = f"{stem}.new{suffix}"  # Windows runs only what ends in .exe
    verb = "copy" if context.windows else "link"
    return [
        Update(new),
        Call.of(f"{verb} {program} as {new}", place, program, new),
        Call.of(f"check that {new} answers", check, new, program),
        *_keep_original(finder, context),
        *_rename(new, finder),
    ]


def _keep_original(finder: str, context: Context) -> list[Step]:
    disk, original = context.disk, _original_of(finder)
    if disk.own_kind(finder) == "missing" or _is_ours(finder, context):
        return []
    steps: list[Step] = [Update(original)]
    if disk.own_kind(original) != "missing":  # an update in place has brought a newer one
        names = (f"{original}.{number}" for number in count(1))
        free = next(name for name in names if disk.own_kind(name) in ("missing", "unknown"))
        steps += _rename(original, free)
    return [*steps, Call.of(f"copy {finder} as {original}", copy, finder, original)]


def _swap_out(finder: str, context: Context) -> list[Step]:
    original = _original_of(finder)
    is_empty = context.disk.own_kind(finder) == "missing"
    if not (is_empty or _is_ours(finder, context)):
        return []
    if context.disk.own_kind(original) != "missing":
        return [Update(original), *_rename(original, finder)]
    if is_empty:
        return []
    made = finder  # with the folders that hold nothing else
    while os.path.basename(made) != _TOOLS and _is_alone(made, context):
        made = os.path.dirname(made)
    return [Remove(made)]


def _is_alone(path: str, context: Context) -> bool:
    return list(context.disk.listing(os.path.dirname(path))) == [os.path.basename(path)]


def _original_of(finder: str) -> str:
    return finder + ".original"


def _rename(source: str, target: str) -> list[Step]:
    return [Update(target), Call.of(f"rename {source} to {target}", rename, source, target)]


# The plans' steps, which the change actor's child calls


def place(context: Context, program: str, path: str) -> None:
    """Put ``program`` at ``path``, as a link where that can be."""
    if os.path.lexists(path):
        os.unlink(path)
    if context.windows:  # a link takes a privilege there, and a launcher names its Python in full
        shutil.copy2(program, path)
    else:
        os.symlink(program, path)


def check(context: Context, finder: str, program: str) -> None:
    """Prove that a finder works, by having it search its own folder.

    ``--version`` would not do, since it starts neither Trio nor a worker.
    """
    command = [finder, "find", "--json", "--workspace", os.path.dirname(finder)]
    variables = {name: value for name, value in os.environ.items() if name not in _OF_THE_SHELL}
    interrupted = current_call.get().cancelled.is_set
    try:
        capture_line(
            command,
            variables,
            mark=b'"environments":',
            time_limit=ANSWER_TIMEOUT,
            cancelled=interrupted,
        )
    except TimeoutError:
        if interrupted():
            raise Interrupted from None
        raise BadInput(f"{program} did not answer in {ANSWER_TIMEOUT:.0f} s") from None
    except OSError as error:
        raise BadInput(f"{program} did not answer: it {error.strerror}") from None


def copy(context: Context, source: str, target: str) -> None:
    shutil.copy2(source, target, follow_symlinks=False)


def rename(context: Context, source: str, target: str) -> None:
    os.replace(source, target)
