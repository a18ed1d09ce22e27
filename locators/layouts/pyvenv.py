"""``pyvenv.cfg``, and the traces that a virtual environment keeps of where it was made."""

import os
import re
import shlex
from collections.abc import Mapping

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.syscalls import MAX_LINES_SIZE
from pyroost.locators.layouts.launchers import sample_script
from pyroost.locators.model.record import Problem

CONFIG = "pyvenv.cfg"

_ACTIVATE = re.compile(
    r"""^[ \t]*(?:export )?VIRTUAL_ENV=(['"]?(?:/|[A-Za-z]:\\).*?)\r?$""", re.MULTILINE
)
# virtualenv keeps its scripts ASCII, by having the shell print all other bytes.
_PRINTED = re.compile(r"""["]\$\([^()]*printf '%b' '((?:\\0[0-3][0-7]{2})+)'\)["]""")


def parse_config(text: str) -> dict[str, str]:
    """Read it as ``site`` does: keys in any case and spacing, and no sections or quoting."""
    config = {}
    for line in text.replace("\r", "\n").split("\n"):
        key, equals, value = line.partition("=")
        if equals:
            config[key.strip().lower()] = value.strip()
    return config


def former_prefix(
    prefix: str, scripts: str, config: Mapping[str, str], context: Context
) -> str | None:
    """Where the environment was made, if its scripts still point somewhere else."""
    made_at = _recorded_prefix(prefix, scripts, config, context)
    if made_at and _is_elsewhere(made_at, prefix, context):
        return made_at
    # Making a moved environment again rewrites all but its packages' commands.
    if script := sample_script(scripts, context):
        made_at = os.path.dirname(os.path.dirname(script.python))
        return made_at if _is_elsewhere(made_at, prefix, context) else None
    return None


def moved_problem(
    prefix: str, scripts: str, config: Mapping[str, str], context: Context
) -> Problem | None:
    """Say so if the environment was made somewhere else."""
    if former := former_prefix(prefix, scripts, config, context):
        return Problem("moved", f"it was made at {former}, and its scripts still point there")
    return None


def _is_elsewhere(made_at: str, prefix: str, context: Context) -> bool:
    if made_at == prefix or not os.path.isabs(made_at):
        return False
    real, kind = context.disk.resolve(made_at)
    return kind != "unknown" and real != prefix


def _recorded_prefix(
    prefix: str, scripts: str, config: Mapping[str, str], context: Context
) -> str | None:
    command = config.get("command", "")
    # An upgrade rewrites the command, but not the scripts.
    made_here = command.endswith(" " + prefix) and " --upgrade " not in command
    if made_here or config.get("relocatable") == "true":
        return None
    made_at = _activated_prefix(scripts + os.sep + "activate", prefix, context)
    if made_at is None and (" -m venv " in command or " -m virtualenv " in command):
        # The command does not quote paths, but the environment's comes last.
        _, slash, tail = command.rpartition(" /")
        made_at = "/" + tail if slash else None
    return made_at


def _activated_prefix(activate: str, prefix: str, context: Context) -> str | None:
    text = context.disk.text(activate, MAX_LINES_SIZE, keep=False) or ""
    # Most have not moved, and each maker spells the path in one of these ways.
    for before, after in ('""', "''", ("", "\n")):
        if f"VIRTUAL_ENV={before}{prefix}{after}" in text:
            return prefix
    assignment = _ACTIVATE.search(text) if "VIRTUAL_ENV=" in text else None
    if assignment is None or len(assignment[1]) > 8192:
        return None
    return unquoted(assignment[1])


def unquoted(word: str) -> str | None:
    """The path that a word of an activation script spells."""
    try:
        return shlex.split(_PRINTED.sub(_as_printed, word))[0]
    except ValueError:  # the name goes on past a newline
        return None


def _as_printed(call: re.Match[str]) -> str:
    return shlex.quote(os.fsdecode(bytes(int(octal, 8) for octal in call[1].split("\\")[1:])))
