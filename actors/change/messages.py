"""What the change actor tells its child, and what it hears back: one JSON value to a line."""

from collections.abc import Callable

from msgspec import Struct

from pyroost.locators.disk.context import Context
from pyroost.locators.model.plan import Plan, Result


class Order(Struct, frozen=True):
    """Settle what earlier changes left, then apply these plans in turn."""

    plans: tuple[Plan, ...]
    context: Context
    variables: dict[str, str]
    """All of the caller's, for the tools. The context has only those that locators read."""
    minor: bool = False
    """It only stores one file, for a caller with a deadline. So it settles no other prefix's
    change, which a daemon must not, and gets only a moment to stop."""


class StepBegan(Struct, frozen=True, tag=True):
    """The plan for this prefix has its lock, and has come to this step."""

    prefix: str
    description: str


class ToolOutput(Struct, frozen=True, tag=True):
    """A line that a tool wrote."""

    line: str


class Remark(Struct, frozen=True, tag=True):
    """Something for the user to know, such as why nothing seems to happen."""

    message: str


class Advanced(Struct, frozen=True, tag=True):
    """How far a step has come, and of how much, or of 0 if that is unknown."""

    done: int
    total: int


class PlanCommitted(Struct, frozen=True, tag=True):
    """From here on, the plan for this prefix is done even if the child is killed."""

    prefix: str


class PlanEnded(Struct, frozen=True, tag=True):
    """Its tools have ended too. One comes for each plan, in order."""

    result: Result


Event = StepBegan | ToolOutput | Remark | Advanced | PlanCommitted | PlanEnded
OnEvent = Callable[[Event], None]
