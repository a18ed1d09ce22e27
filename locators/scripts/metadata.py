"""A script's inline metadata (PEP 723), read from anywhere in the file.

A block opens with ``# /// script`` and ends at the last ``# ///`` in that run of comments.
As the PEP demands, one that is never closed is no block. Spaces after either marker are
forgiven, since nobody can see them.
"""

import io
import re
import tokenize
from collections.abc import Iterator

from msgspec import Struct

from pyroost.locators.disk.formats import lookup, parse_toml
from pyroost.locators.disk.reader import decode_text

_OPENING = re.compile(r"# /// ([a-zA-Z0-9-]+)\s*")
_TOML_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")


class ScriptMetadata(Struct, frozen=True):
    """What a script's inline block (PEP 723) asks for."""

    dependencies: tuple[str, ...] = ()
    requires_python: str | None = None
    uv_settings: str = ""
    """``[tool.uv]`` as text that changes when it does. Empty if there is none."""


class MetadataError(Exception):
    """The script's metadata cannot be used. The message names the file and the line."""


class NoBlock(MetadataError):
    """The file has no ``# /// script`` block."""


class _Block:
    """The TOML in a script's comments, and the lines that it came from, for errors."""

    def __init__(self, script: str, opening: int, comments: list[str]) -> None:
        self.script = script
        self.opening = opening
        self.lines = [comment[2:] for comment in comments]
        self.toml = "\n".join(self.lines) + "\n"

    def error(self, offset: int, fault: str) -> MetadataError:
        return MetadataError(f"{self.script}, line {self.opening + offset}: {fault}")

    def offset_of(self, key: str, value: object = None) -> int:
        """Where ``key`` is set, or its ``value`` stands. tomllib keeps no positions."""
        numbered = list(enumerate(self.lines, 1))
        start = next((n for n, line in numbered if line.lstrip(" \t\"'[").startswith(key)), 0)
        spellings = (f'"{value}"', f"'{value}'") if isinstance(value, str) else (str(value),)
        holding = (n for n, line in numbered if n >= start and any(s in line for s in spellings))
        return next(holding, start)


def parse_script(data: bytes, script: str) -> ScriptMetadata:
    """Raises ``MetadataError``, whose message calls the file ``script``."""
    block = _only_block(data, script)
    try:
        table = parse_toml(block.toml)
    except RecursionError:
        raise block.error(0, "the block is nested too deeply") from None
    except ValueError as error:
        position = _TOML_POSITION.search(str(error))
        offset = int(position[1] or len(block.lines)) if position else 0
        raise block.error(offset, f"bad TOML: {_TOML_POSITION.sub('', str(error))}") from None
    if not isinstance(table.get("tool", {}), dict):
        raise block.error(block.offset_of("tool"), "tool must be a table")
    for_uv = lookup(table, "tool", "uv")
    if lookup(table, "tool", "pdm", "source") and not for_uv:
        fault = "only `pdm run` follows tool.pdm.source; for pyroost, write [[tool.uv.index]]"
        raise block.error(block.offset_of("tool.pdm"), fault)
    return ScriptMetadata(
        _dependencies(table.get("dependencies", []), block),
        _requires_python(table.get("requires-python", ""), block),
        repr(for_uv) if for_uv else "",
    )


def ignored_keys(data: bytes, script: str) -> tuple[str, ...]:
    """The keys of a sound block that PEP 723 does not know. They are probably misspelt."""
    table = parse_toml(_only_block(data, script).toml)
    return tuple(key for key in table if key not in ("dependencies", "requires-python", "tool"))


def _only_block(data: bytes, script: str) -> _Block:
    lines = re.split(r"\r\n|\r|\n", _decode(data))
    found = list(_script_blocks(lines))
    closed = [_Block(script, start + 1, lines[start + 1 : end]) for start, end in found if end]
    if len(closed) > 1:
        raise closed[1].error(0, f"a second script block; the first is on line {closed[0].opening}")
    if closed:
        return closed[0]
    if found:
        start = found[0][0]
        stop = next((n for n in range(start, len(lines)) if not _may_be_content(lines[n])), None)
        before = f" before line {stop + 1}" if stop and any(lines[stop:]) else ""
        raise NoBlock(
            f"{script}, line {start + 1}: the script block is never closed{before}; "
            "each of its lines must be `#` or start with `# `, and the last must be `# ///`"
        )
    missing = f"{script} has no `# /// script` block"
    for number, line in enumerate(lines, 1):
        if "///" in line and "".join(line.split()).lower() == "#///script":
            raise NoBlock(f"{missing}; line {number} must be exactly that, with no indentation")
    raise NoBlock(missing)


def _decode(data: bytes) -> str:
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return data.decode(encoding)
    except (SyntaxError, ValueError, LookupError):  # Python will say so; the block may be sound
        return decode_text(data)


def _may_be_content(line: str) -> bool:
    return line.startswith("# ") or line.rstrip() == "#"


def _script_blocks(lines: list[str]) -> Iterator[tuple[int, int | None]]:
    """The indexes of each script block's two markers."""
    opened: list[tuple[int, str]] = []
    end = None
    for index, line in enumerate([*lines, ""]):
        if not _may_be_content(line):
            # Whatever opens inside a block is its content, but an unclosed one has none.
            if opened and end and opened[0][1] == "script":
                yield opened[0][0], end
            yield from ((n, None) for n, kind in opened if kind == "script" and n > (end or -1))
            opened, end = [], None
        elif opening := _OPENING.fullmatch(line):
            # A block that follows a closing marker at once is a neighbour, not content.
            if end == index - 1:
                if opened[0][1] == "script":
                    yield opened[0][0], end
                opened, end = [], None
            opened.append((index, opening[1]))
        elif opened and line.rstrip() == "# ///":
            end = index


def _dependencies(value: object, block: _Block) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise block.error(block.offset_of("dependencies"), "dependencies must be a list of strings")
    for each in value:
        if fault := requirement_fault(each):
            raise block.error(block.offset_of("dependencies", each), f"{each!r} {fault}")
    return tuple(each.strip() for each in value)


def requirement_fault(value: object) -> str | None:
    """Why this is no valid dependency, as the rest of a sentence about it."""
    from packaging.requirements import Requirement

    if not isinstance(value, str):
        return "is not a string, as each dependency must be"
    if not value.strip().replace("\t", " ").isprintable():
        return "is not a valid requirement: it holds a control character"
    try:
        Requirement(value.strip())
    except (ValueError, RecursionError) as error:
        return f"is not a valid requirement: {str(error).splitlines()[0]}"
    return None


def _requires_python(value: object, block: _Block) -> str | None:
    from packaging.specifiers import SpecifierSet

    fault = f'requires-python must be a version specifier such as ">=3.11", not {value!r}'
    if isinstance(value, str) and (specifier := " ".join(value.split())).isprintable():
        try:
            SpecifierSet(specifier)
            return specifier or None
        except ValueError:
            pass
    raise block.error(block.offset_of("requires-python"), fault)
