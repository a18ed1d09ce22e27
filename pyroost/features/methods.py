"""The table of the methods that the daemon serves, in the order of the protocol's schema."""

from pyroost.features import listing, packages, which
from pyroost.features.requests import Method
from pyroost.features.run import activation
from pyroost.features.scripts import routing


def all_methods() -> list[Method]:
    """The methods that both the command and the daemon answer, except the audit's."""
    return [m for each in (listing, which, activation, routing, packages) for m in each.METHODS]


def method_named(name: str) -> Method:
    return next(method for method in all_methods() if method.name == name)
