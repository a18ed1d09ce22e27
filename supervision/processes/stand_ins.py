"""Put off the imports that a short-lived process seldom has a use for. No Trio.

Only what is imported within a block gets a stand-in, and keeps it. So does a package that imports
its own submodule there. Any other later import gets the real module.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class _StandIn(ModuleType):
    """Imports the real module when it is first asked for anything."""

    def __getattr__(self, name: str) -> object:
        if name == "__path__":  # the import system asks every module for this
            raise AttributeError(name)
        return vars(self).setdefault(name, getattr(self.real(), name))

    def real(self) -> ModuleType:
        self.step_aside()
        return import_module(self.__name__)

    def step_aside(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


class _FunctionsOf(_StandIn):
    """Within the block, a name in lower case is a function that imports the module when called."""

    def __getattr__(self, name: str) -> object:
        if not name[0].islower() or sys.modules.get(self.__name__) is not self:
            return super().__getattr__(name)

        def call(*arguments: object, **options: object) -> object:
            return getattr(self.real(), name)(*arguments, **options)

        call.__module__, call.__qualname__ = self.__name__, name  # functions travel by name
        return call


@contextmanager
def stand_ins(
    *names: str, functions_of: Iterable[str] = (), knowing: Mapping[str, Mapping[str, object]] = {}
) -> Iterator[None]:
    """``functions_of`` names modules whose functions can be taken without importing them.

    ``knowing`` names further ones, each with what its stand-in gives without the real module.
    """
    modules = [*map(_StandIn, names), *map(_FunctionsOf, functions_of)]
    for name, attributes in knowing.items():
        modules.append(_StandIn(name))
        vars(modules[-1]).update(attributes)
    for module in modules:
        sys.modules.setdefault(module.__name__, module)
    try:
        yield
    finally:
        for module in modules:
            module.step_aside()
