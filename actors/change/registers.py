"""Edit a list that a tool keeps: take an entry out or put it back, and leave every other byte."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

from pyroost.actors.change import files
from pyroost.actors.change.lock import lock_for
from pyroost.locators.model.plan import Register, Unregister

_LOCK_TIMEOUT = 10.0
_LOCK_POLL = 0.01
_BOM = "\ufeff"


def reverse_of(steps: Iterable[Unregister]) -> tuple[Register, ...]:
    """The steps that will undo these, which have not been taken yet. Several may edit one file."""
    texts: dict[str, str] = {}
    reverse: list[Register] = []
    for step in steps:
        before = texts[step.path] if step.path in texts else _read(step.path)
        reverse.insert(0, Register(step.path, step.entry, step.form, before))
        with suppress(ValueError):  # which taking the step will report
            texts[step.path] = _without(before, step)
    return tuple(reverse)


def edit(step: Register | Unregister, scratch_name: str, state: str) -> None:
    """Raises ``OSError``, or ``ValueError`` for a file that cannot be parsed."""
    path = os.path.realpath(step.path)  # it may be a link into the user's dotfiles
    scratch = os.path.join(os.path.dirname(path), scratch_name)
    lock = lock_for(path, state)  # changes to other prefixes edit the same file
    give_up_at = time.monotonic() + _LOCK_TIMEOUT
    while obstacle := lock.try_acquire():
        if time.monotonic() > give_up_at:
            raise TimeoutError(f"its lock {obstacle.description}")
        time.sleep(_LOCK_POLL)
    try:
        files.delete(scratch)
        old = _read(path)
        new = _with(old, step) if isinstance(step, Register) else _without(old, step)
        if new != old:
            files.write_file(path, new.encode("utf-8", "surrogateescape"), scratch)
    finally:
        lock.release()


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def _without(text: str, step: Register | Unregister) -> str:
    start, text = _BOM * text.startswith(_BOM), text.removeprefix(_BOM)
    if step.form == "line":
        lines = text.splitlines(keepends=True)
        return start + "".join(line for line in lines if line.strip() != step.entry)
    import tomlkit

    document = tomlkit.parse(text)
    document.pop(step.entry, None)
    return start + document.as_string()


def _with(text: str, step: Register) -> str:
    """The old file, if nobody has edited it since. An entry that has been made again stays."""
    rest = _without(step.before, step)
    if text == rest:
        return step.before
    if rest == step.before or _without(text, step) != text:
        return text
    entry = step.entry + "\n"
    if step.form == "table":
        import tomlkit

        table = tomlkit.parse(step.before.removeprefix(_BOM))[step.entry]
        entry = tomlkit.dumps({step.entry: table})
    return text + "\n" * (text.removeprefix(_BOM)[-1:] not in ("", "\n")) + entry
