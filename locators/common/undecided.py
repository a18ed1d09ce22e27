"""A tool's choice that only running a program would tell."""

from pyroost.locators.layouts.locator import Preference


class Undecided(Preference, frozen=True):
    """It ends the search with no environment, since any other could be the wrong one."""


def undecided(what: str, cause: str, command: str) -> Undecided:
    """``command`` is how the tool itself runs something in its environment."""
    advice = f"run `{command}`, or choose with `pyroost use`"
    return Undecided(f"could not follow {what}: {cause}; {advice}", None)
