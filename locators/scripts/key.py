"""The name of a script's cache entry, exactly as VS Code's Python Environments computes it.

This is a format, not a tidy canonical form: specifiers are not reordered, and some spaces
survive. Any improvement would give another key, and the two could no longer share a cache.
"""

import hashlib
import re
from collections.abc import Iterable

from pyroost.locators.model.patterns import lazy_pattern

KEY = lazy_pattern(r"[0-9a-f]{16}")

_NAME_AND_EXTRAS = lazy_pattern(r"([A-Za-z0-9_.-]+)(?:\s*\[([^\]]*)\])?(.*)", re.DOTALL)
_QUOTED = lazy_pattern(r"""("(?:\\.|[^"])*"?|'(?:\\.|[^'])*'?)""", re.DOTALL)


def cache_key(interpreter: str, dependencies: Iterable[str], *, windows: bool = False) -> str:
    """``interpreter`` is the real path of the base."""
    path = interpreter.replace("\\", "/")
    listed = "\n  ".join(_sorted_set(map(normal_dependency, dependencies)))
    text = f"v1\ninterpreter={path.lower() if windows else path}\ndeps={listed}"
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()[:16]


def normal_dependency(dependency: str) -> str:
    match = _NAME_AND_EXTRAS.fullmatch(dependency.strip())
    if match is None:
        return dependency.strip()
    name, extras, rest = match[1], match[2] or "", match[3].strip()
    listed = ",".join(_sorted_set(_normal_name(extra.strip()) for extra in extras.split(",")))
    head = _normal_name(name) + (f"[{listed}]" if listed else "")
    if rest.startswith("@"):
        return f"{head} {rest}"
    parts = _QUOTED.split(rest)
    parts[::2] = (re.sub(r" ?([<>=!~]) ?", r"\1", re.sub(r"\s+", " ", p)) for p in parts[::2])
    return head + "".join(parts).strip()


def _normal_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.lower())


def _sorted_set(texts: Iterable[str]) -> list[str]:
    """In JavaScript's order, which is by UTF-16 code unit."""
    return sorted(set(filter(None, texts)), key=lambda t: t.encode("utf-16-be", "surrogatepass"))
