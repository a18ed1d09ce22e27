"""The table of the methods that the daemon serves, in the order of the protocol's schema."""

from collections.abc import Iterator

from pyroost.features import listing, packages, which
from pyroost.features.requests import Method
from pyroost.features.run import activation
from pyroost.features.scripts import routing


def all_methods() -> Iterator[Method]:
    """The audit's come last, so that a command which looks for another never loads the audit."""
    for feature in (listing, which, activation, routing, packages):
        yield from feature.METHODS
    from pyroost.features.audit import auditing

    yield from auditing.METHODS


def method_named(name: str) -> Method:
    return next(method for method in all_methods() if method.name == name)
