"""Every method. A command asks for one, and does not pay for importing those that come after."""

from collections.abc import Iterator

from pyroost.features import listing, packages, which
from pyroost.features.requests import Method
from pyroost.features.run import activation
from pyroost.features.scripts import cache


def all_methods() -> Iterator[Method]:
    yield from listing.METHODS

    yield from which.METHODS

    yield from activation.METHODS

    yield from cache.METHODS

    yield from packages.METHODS


def method_named(name: str) -> Method:
    return next(method for method in all_methods() if method.name == name)
