"""Import only as much of Trio as a command uses. For a process that is ours alone.

``import trio`` takes longer than PET takes to list a machine, and much of that goes on TLS, TCP,
subprocesses and host names. So some modules are *put off*: their code runs only when they are
asked for a name that their parts lack. Each class is the very object that it would otherwise be.

Most of those parts are private to Trio, so a release that has not been tried is imported whole.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from pyroost.supervision.processes.stand_ins import stand_ins

TRIED = ("0.30.", "0.31.", "0.32.", "0.33.", "0.34.", "0.35.")
_PARTS = ("_core", "_timeouts", "_sync", "_highlevel_generic", "_highlevel_socket")
_SUBMODULES = ("abc", "lowlevel", "socket")
_UNUSED = ("attrs.validators", "idna", "inspect", "traceback")
_THREADS = "trio._core._thread_cache"  # importing it starts ldconfig


def import_trio_leanly() -> None:
    if "trio" in sys.modules or (trio := _put_off("trio", _PARTS, _SUBMODULES)) is None:
        return
    if not import_module("trio._version").__version__.startswith(TRIED):
        return _finish(trio)
    _put_off("trio.lowlevel", ("_core",))
    validators = {"attr.validators": {"instance_of": _instance_of}}
    with stand_ins(*_UNUSED, functions_of=[_THREADS], knowing=validators):
        import_module("trio._core")
        import_module("trio._socket")


def _instance_of(kind: type) -> Callable[[object, object, object], None]:
    """The one validator that ``outcome`` uses. Only a refusal needs the real one."""

    def validate(instance: object, attribute: object, value: object) -> None:
        if not isinstance(value, kind):
            import_module("attr.validators").instance_of(kind)(instance, attribute, value)

    return validate


def _put_off(
    name: str, parts: tuple[str, ...], submodules: tuple[str, ...] = ()
) -> ModuleType | None:
    def look_up(wanted: str) -> object:
        if wanted.startswith("_"):
            raise AttributeError(wanted)  # so that `from . import _core` goes on to import it
        if wanted in submodules:
            return vars(module).setdefault(wanted, import_module(f"{name}.{wanted}"))
        for part in parts:
            value = getattr(import_module(f"trio.{part}"), wanted, None)
            if getattr(value, "__module__", "").startswith(f"trio.{part}"):
                return vars(module).setdefault(wanted, value)
        _finish(module)
        return getattr(module, wanted)

    if name in sys.modules or (spec := _spec_of(name)) is None:
        return None
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(__spec__=spec, __package__=spec.parent, __getattr__=look_up)
    if spec.submodule_search_locations:
        module.__path__ = spec.submodule_search_locations
    return module


def _spec_of(name: str) -> ModuleSpec | None:
    """Unlike ``importlib.util.find_spec``, this does not import the module's package."""
    package = name.rpartition(".")[0]
    holder = _spec_of(package) if package else None
    return PathFinder.find_spec(name, holder.submodule_search_locations if holder else None)


def _finish(module: ModuleType) -> None:
    assert module.__spec__ and module.__spec__.loader
    del module.__getattr__
    module.__spec__.loader.exec_module(module)
