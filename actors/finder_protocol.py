"""What is said to a finder, what it may say back, and the ways in which that fails. No I/O."""

import codecs
from typing import Annotated, Any

import msgspec

from pyroost.locators.context import Context
from pyroost.supervision import codec
from pyroost.supervision.errors import Explained

INSIDE_FINDER = "PYROOST_INSIDE_FINDER"
"""Set for a finder, so that one which is built on pyroost does not start itself in turn."""

MAX_RECORDS = 100_000
MAX_MESSAGE = 1 << 20
MAX_OUTPUT = 64 << 20
"""For one command, or from one of a server's requests to the next."""

_TOOLS = ("conda", "pipenv", "poetry")


class Lost(Explained):
    """The finder died, or sent what cannot be understood."""


class Refused(Explained):
    """The finder answered with an error, or cannot be run. Asking again would not help."""


class _Listing(msgspec.Struct):
    environments: Annotated[list[Any], msgspec.Meta(max_length=MAX_RECORDS)]


def configuration(context: Context) -> dict[str, object]:
    """The parameters of ``configure``."""
    return {
        "workspaceDirectories": context.workspaces,
        "environmentDirectories": context.search_paths,
        **{f"{tool}Executable": path for tool, path in _executables(context)},
    }


def find_arguments(context: Context) -> list[str]:
    arguments = ["find", "--json", *context.workspaces]
    for tool, path in _executables(context):
        arguments += [f"--{tool}-executable", path]
    for folder in context.search_paths:
        arguments += ["--environment-directories", folder]
    return arguments


def resolve_arguments(path: str) -> list[str]:
    return ["resolve", path, "--json"]


def read_listing(output: bytes, ending: str) -> list[Any]:
    """The records that ``find`` printed. Its exit status matters only if there are none."""
    listing: _Listing = _read(output, ending, _Listing)
    return listing.environments


def read_answer(output: bytes, ending: str) -> Any:
    """The record that ``resolve`` printed, or ``None``."""
    return _read(output, ending, Any)


def _read(output: bytes, ending: str, shape: Any) -> Any:
    if not output.strip():
        raise Lost(f"{ending}, and printed nothing")
    try:
        return codec.decode(output.removeprefix(codecs.BOM_UTF8), shape)
    except msgspec.DecodeError as error:
        raise Lost(f"it printed garbage ({error}), and {ending}") from None


def _executables(context: Context) -> list[tuple[str, str]]:
    return [(tool, context.executables[tool]) for tool in _TOOLS if tool in context.executables]
