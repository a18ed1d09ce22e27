"""What the hook has laid over a shell's variables, and how to take that off again.

The layer is kept in an exported variable, so a shell that is started from this one can take it
off too. Only the hook's own changes are undone: what the user has set since then stays.
"""

import json
import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence

from pyroost.features.text import is_variable_name
from pyroost.locators.disk.context import HOOK_LAYER
from pyroost.supervision.processes.tree import identity_of, kill_tree

SCHEMA = 1
_SHELLS_OWN = ("_", "OLDPWD", "PS1", "PS2", "PWD", "SHLVL")

Variables = Mapping[str, str]


class Layer:
    """One activation. ``changes`` holds each variable's value before it and after it."""

    def __init__(self, prefix: str, changes: Mapping[str, tuple[str | None, str | None]]) -> None:
        self.prefix = prefix
        self.changes = changes

    @classmethod
    def between(cls, prefix: str, before: Variables, after: Variables) -> "Layer":
        """The layer that turns ``before`` into ``after``."""
        changed = difference(before, after)
        return cls(prefix, {name: (before.get(name), value) for name, value in changed.items()})

    @classmethod
    def found_in(cls, variables: Variables) -> "Layer | None":
        """The layer that these variables carry, unless it is damaged or of another format."""
        try:
            stored = json.loads(variables[HOOK_LAYER])
            changes = {name: (old, new) for name, (old, new) in stored["changes"].items()}
            is_sound = stored["schema"] == SCHEMA and all(map(str.isidentifier, changes))
            return cls(stored["prefix"], changes) if is_sound else None
        except (LookupError, ValueError, TypeError, AttributeError):
            return None

    def stored(self) -> str:
        return json.dumps({"schema": SCHEMA, "prefix": self.prefix, "changes": self.changes})

    def laid_over(self, variables: Variables) -> dict[str, str]:
        values = {name: new for name, (_, new) in self.changes.items()}
        return updated(variables, values | {HOOK_LAYER: self.stored()})

    def taken_off(self, variables: Variables) -> dict[str, str]:
        """``variables`` without this layer. What the user has changed since is kept."""
        values: dict[str, str | None] = {HOOK_LAYER: None}
        for name, (old, new) in self.changes.items():
            now = variables.get(name)
            if now == new:
                values[name] = old
            elif name.endswith("PATH") and now:
                values[name] = os.pathsep.join(_undo_entries(old, new, now)) or None
        return updated(variables, values)

    def is_in_force(self, variables: Variables) -> bool:
        return self.prefix in active_prefixes(variables)

    def was_activated_again(self, variables: Variables) -> bool:
        """Whether the user has activated this same environment, and so put it on PATH twice."""
        old, new = self.changes.get("PATH", (None, None))
        now, own = _entries(variables.get("PATH")), _entries(new)
        added = set(own) - set(_entries(old))
        inside = [each for each in added if each.startswith(self.prefix)]
        return any(now.count(each) > own.count(each) for each in inside)


def user_has_activated(variables: Variables, layer: Layer | None) -> bool:
    """Whether an environment is active that the hook did not activate."""
    active = active_prefixes(variables)
    if layer and layer.prefix in active:
        return len(active) > 1 or layer.was_activated_again(variables)
    return bool(active)


def without_own_layer(variables: Variables) -> dict[str, str]:
    """The variables by which to choose as if the hook had activated nothing.

    An active environment outranks a project's own because the user chose it. The hook's is only
    that of the shell's folder, and a command may be asked about another.
    """
    layer = Layer.found_in(variables)
    if layer and not user_has_activated(variables, layer):
        return layer.taken_off(variables)
    return dict(variables)


def sourced(
    wrapper: Sequence[str], variables: Mapping[str, str], folder: str, timeout: float
) -> dict[str, str]:
    """``variables`` as a command under ``wrapper`` would get them. Raises ``OSError``.

    This runs the environment's activation scripts, so it is never an errand.
    """
    # Files, since a program that a script leaves running would keep a pipe open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [*wrapper, "/usr/bin/env", "-0"],
            env=variables,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            kill_tree(identity_of(process.pid))
            raise TimeoutError(f"its activation scripts took over {timeout:g} s") from None
        output.seek(0)
        errors.seek(max(errors.seek(0, os.SEEK_END) - 200, 0))
        printed, last_words = os.fsdecode(output.read()), os.fsdecode(errors.read())
    if process.returncode or not printed:
        last_line = last_words.strip().rpartition("\n")[2]
        failure = f"its activation scripts exited with status {process.returncode}"
        raise OSError(f"{failure}: {last_line}" if last_line else failure)
    after = dict(entry.partition("=")[::2] for entry in printed.split("\0"))
    kept = {name: value for name, value in variables.items() if not _is_for_scripts(name)}
    return kept | {name: value for name, value in after.items() if _is_for_scripts(name)}


def active_prefixes(variables: Variables) -> set[str]:
    """The active environments. conda's base does not count, since it is active unasked."""
    prefixes = {variables.get("VIRTUAL_ENV", "")}
    if variables.get("CONDA_DEFAULT_ENV") != "base":
        prefixes.add(variables.get("CONDA_PREFIX", ""))
    return prefixes - {""}


def difference(before: Variables, after: Variables) -> dict[str, str | None]:
    """The changes that turn ``before`` into ``after``. ``None`` removes a variable."""
    names = sorted({*before, *after})
    return {name: after.get(name) for name in names if before.get(name) != after.get(name)}


def updated(variables: Variables, values: Mapping[str, str | None]) -> dict[str, str]:
    """``variables`` with such changes made."""
    return {name: value for name, value in {**variables, **values}.items() if value is not None}


def _undo_entries(old: str | None, new: str | None, now: str) -> list[str]:
    """For a list of folders that the hook changed from ``old`` to ``new``, and the user since."""
    entries, former = _entries(now), _entries(old)
    for entry in (Counter(_entries(new)) - Counter(former)).elements():
        if entry in entries:
            entries.remove(entry)
    for place, entry in enumerate(former):
        if entry not in entries and entry not in _entries(new):
            # It goes back in front of the first one that used to follow it.
            followers = [entries.index(each) for each in former[place:] if each in entries]
            entries.insert(followers[0] if followers else len(entries), entry)
    return entries


def _entries(value: str | None) -> list[str]:
    return value.split(os.pathsep) if value else []


def _is_for_scripts(name: str) -> bool:
    """The shell that sources them changes or drops the others of its own accord."""
    return is_variable_name(name) and name not in _SHELLS_OWN
