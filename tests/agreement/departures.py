"""Where pyroost differs from a tool on purpose. `docs/reference/choosing.md` lists the same.

A departure excuses a difference only if the reason that `which` gave states it.
"""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Departure:
    name: str
    tools: tuple[str, ...]
    differences: tuple[str, ...]
    """The kinds of `Difference` that it can excuse."""
    says: str
    """A pattern that the reason must hold. Its group ``it`` has to be what the tool ran."""
    is_certain: bool = True
    """The words are then false, and so a disagreement, where the tool does just as we do."""


_PROJECT_TOOLS = ("uv", "poetry", "pdm", "pipenv", "hatch", "pixi")
_VERSION_MANAGERS = ("pyenv", "mise")

DEPARTURES = (
    Departure(
        "Redirect",
        _PROJECT_TOOLS,
        ("other", "makes", "replaces", "refuses"),
        "itself would (not )?use ",
    ),
    Departure(
        "Not made yet",
        _PROJECT_TOOLS,
        ("makes", "replaces", "refuses"),
        r"(does not exist|(has|have) no environment [^;]*|would find no Python [^;]*): run `"
        r"|is not installed: run `",
    ),
    Departure(
        "Unsuitable",
        ("uv", "poetry", "pipenv", "hatch", "pixi"),
        ("makes", "replaces", "refuses", "other", "none"),
        "would not use it as it is: ",
    ),
    Departure("Shims and a uv pin", ("uv",), ("other", "makes"), "goes by its own pin", False),
    Departure(
        "Relative setting", ("poetry", "pipenv"), ("makes", "other"), "is relative, so it", False
    ),
    Departure(
        "Project's variables",
        ("uv", "pipenv", "hatch", "mise"),
        ("variables",),
        "which `pyroost run` does not",
        False,
    ),
    Departure(
        "Active environment",
        ("conda",),
        ("other", "refuses"),
        r"it overrules the project( \(|, which names (?P<it>@[^;]+))",
    ),
    Departure("Further versions", ("mise",), ("makes",), "would also install ", False),
    Departure(
        "Faults of mise",
        ("mise",),
        ("other", "none", "makes"),
        "mise itself overlooks |some versions of mise rank ",
        False,
    ),
    Departure(
        "Shims and the project",
        _VERSION_MANAGERS,
        ("other", "none", "makes", "refuses"),
        r"itself does not select it"
        r"|(\.venv|environment of|python-version asks).*; \w+ itself would start (?P<it>@[^;]+)",
        False,
    ),
    Departure(
        "Shims and requires-python",
        _VERSION_MANAGERS,
        ("other", "none"),
        r"itself would start (?P<it>@[^;]+), but Python \S+ does not suit",
    ),
    Departure(
        "Missing version",
        ("pyenv",),
        ("none",),
        r"installed; pyenv itself would start (?P<it>@\S+)/bin/",
    ),
    Departure(
        "Not followed",
        ("hatch", "mise"),
        ("other", "none", "makes", "refuses"),
        "could not follow [^;]*(only mise can|may move the environment|has Hatch work on)",
        False,
    ),
)


def excuses(departure, difference, reason, ran):
    named = re.search(departure.says, reason).groupdict().get("it")
    return difference in departure.differences and named in (None, ran)


def stated_in(reason, tool):
    tool = tool.partition("-")[0]
    return [each for each in DEPARTURES if tool in each.tools and re.search(each.says, reason)]


_LATER_RULES = {
    "uv": ("A user-wide pin", r"/uv/\.python-version"),
    "pdm": (".python-version", r"/\.python-version"),
    "pixi": ("Later ways to detach", r"DETACHED_ENVIRONMENTS_DIR|\[cache\]|environments = .~"),
    # A layout holds no Pipenv whose version pyroost could read.
    "pipenv": ("Two environments, or PIPENV_PYTHON", r"venv +@.*/\.venv |PIPENV_PYTHON"),
}


def came_later(layout, theirs):
    """Why one of the oldest releases may differ. `which` goes by today's rules.

    The layouts are drawn for today's releases, and an old one stops at what it does not know.
    """
    if theirs.outcome != "runs":
        return "The old release runs no Python that is there"
    name, pattern = _LATER_RULES.get(layout.tool, (None, None))
    return name if name and re.search(pattern, str(layout)) else None
