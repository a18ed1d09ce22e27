"""Spare a library the modules that it imports at once, but seldom uses."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class _StandIn(ModuleType):
    """Imports the real module when it is first asked for anything."""

    def __getattr__(self, name: str) -> object:
        if name == "__path__":  # the import system asks every module for this
            raise AttributeError(name)
        self.step_aside()
        return getattr(import_module(self.__name__), name)

    def step_aside(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def stand_ins(*names: str) -> Iterator[dict[str, ModuleType]]:
    """Only what is imported within the block gets one. Any later import gets the real module."""
    modules = {name: _StandIn(name) for name in names if name not in sys.modules}
    sys.modules.update(modules)
    try:
        yield dict(modules)
    finally:
        for module in modules.values():
            module.step_aside()
