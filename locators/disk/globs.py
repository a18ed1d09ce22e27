"""Search patterns: ``*``, ``?``, ``[…]``, ``**`` and ``{a,b}``, with shallow matches first."""

import os
import re
from collections import deque
from collections.abc import Iterator
from fnmatch import fnmatch

from pyroost.locators.disk.context import Context

MAX_STEPS = 500_000
"""Links can multiply the paths without end, and freeing millions takes up the deadline's margin."""
MAX_EXPANSIONS = 1024
MAX_PATTERN_LENGTH = 4096

_MAGIC = re.compile(r"[*?\[{]")


def is_pattern(path: str, context: Context) -> bool:
    """A folder whose name holds brackets is taken literally, if it exists."""
    return _MAGIC.search(path) is not None and context.disk.kind(path) == "missing"


def literal_base(path: str, context: Context) -> str:
    """The deepest folder that holds every match; for a plain path, that path."""
    while is_pattern(path, context):
        path = os.path.dirname(path)
    return path


def expand_braces(pattern: str) -> list[str]:
    """Braces with no comma or no partner are text. Raises ``ValueError`` past the limits."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise ValueError(f"it is longer than {MAX_PATTERN_LENGTH} characters")
    # For each open brace: the texts that lead up to it, and its choices so far.
    outer: list[tuple[list[str], list[str]]] = []
    texts, start = [""], 0
    for position in _syntax_of_choices(pattern):
        texts = _joined(texts, [pattern[start:position]])
        start = position + 1
        if pattern[position] == "{":
            outer.append((texts, []))
            texts = [""]
            continue
        heads, choices = outer.pop()
        choices = list(dict.fromkeys([*choices, *texts]))
        _check_count(len(choices))
        if pattern[position] == ",":
            outer.append((heads, choices))
            texts = [""]
        else:
            texts = _joined(heads, choices)
    return _joined(texts, [pattern[start:]])


def _syntax_of_choices(pattern: str) -> list[int]:
    """The positions of the braces that pair up round a comma, and of their commas."""
    positions: list[int] = []
    unclosed: list[list[int]] = []
    for position, character in enumerate(pattern):
        if character == "{":
            unclosed.append([position])
        elif character == "," and unclosed:
            unclosed[-1].append(position)
        elif character == "}" and unclosed and len(group := unclosed.pop()) > 1:
            positions += [*group, position]
    return sorted(positions)


def _joined(heads: list[str], tails: list[str]) -> list[str]:
    _check_count(len(heads) * len(tails))
    return list(dict.fromkeys(head + tail for head in heads for tail in tails))


def _check_count(alternatives: int) -> None:
    if alternatives > MAX_EXPANSIONS:
        raise ValueError(f"it has more than {MAX_EXPANSIONS} alternatives")


def matches(pattern: str, context: Context) -> Iterator[str]:
    """The paths that match an absolute pattern. A plain path matches itself."""
    if not is_pattern(pattern, context):
        yield pattern
        return
    disk = context.disk
    base = literal_base(pattern, context)
    try:
        tails = expand_braces(pattern[len(base) :])
    except ValueError as error:
        disk.notes.notice("too-large", f"ignored the pattern {pattern[:200]}: {error}")
        return
    queue = deque((base, tuple(filter(None, tail.split(os.sep)))) for tail in tails)
    seen = set(queue)
    while queue:
        if disk.out_of_time:
            disk.notes.leave_undecided(base, f"ran out of time while searching {pattern}")
            return
        if len(seen) > MAX_STEPS:
            disk.notes.leave_undecided(base, f"{pattern} leads to over {MAX_STEPS:,} paths")
            return
        path, parts = queue.popleft()
        if not parts:
            yield path
            continue
        for step in _steps(path, parts, context):
            if step not in seen:
                seen.add(step)
                # A finished match goes first, so that it does not wait for a whole level.
                (queue.append if step[1] and step[0] != path else queue.appendleft)(step)


def _steps(
    folder: str, parts: tuple[str, ...], context: Context
) -> Iterator[tuple[str, tuple[str, ...]]]:
    part, rest = parts[0], parts[1:]
    literal = os.path.join(folder, part)
    if not _MAGIC.search(part):
        if context.disk.kind(literal) != "missing":
            yield literal, rest
        return
    entries = sorted(context.disk.listing(folder).items())
    if part == "**":  # it follows no link, so it cannot loop
        yield folder, rest
        yield from ((os.path.join(folder, n), parts) for n, kind in entries if kind == "folder")
    else:
        yield from ((os.path.join(folder, n), rest) for n, _ in entries if fnmatch(n, part))
