"""pyroost finds every Python interpreter and environment on a machine, and never hangs or lies.

Only the names exported here, and those of ``aio``, ``jupyter``, ``steps`` and ``testing``, are
public. They load on first use, so that workers and the daemon's client never import Trio.
"""

__version__ = "0.1.0"

TYPE_CHECKING = False  # typing takes longer to import than a call to the daemon takes
if TYPE_CHECKING:
    from pyroost import aio as aio
    from pyroost._blocking import discover, packages, resolve, to_json, which
    from pyroost._roost import Roost, open_roost
    from pyroost.actors.messages import Added, Change, Removed, Resync, Selected, Snapshot
    from pyroost.actors.reports import (
        DeadlineExceeded,
        ManagerReport,
        ManagerStatistics,
        Match,
        Orphan,
        Progress,
        PyroostError,
        Report,
        StageStatistics,
        Statistics,
    )
    from pyroost.actors.worker.plugins import Manager
    from pyroost.features.packages import ChangedPackage, PackageDiff, PackageReport
    from pyroost.features.run.activation import Activation
    from pyroost.locators.disk.calls import Cancelled
    from pyroost.locators.disk.context import Context
    from pyroost.locators.layouts.locator import Claim, Preference
    from pyroost.locators.model.packages import Package
    from pyroost.locators.model.plan import Plan, Refusal, Result
    from pyroost.locators.model.record import Considered, Environment, Problem, Selection, Tool

_EXPORTS = {
    "_roost": "Roost open_roost",
    "_blocking": "discover packages resolve to_json which",
    "actors.messages": "Added Change Removed Resync Selected Snapshot",
    "actors.worker.plugins": "Manager",
    "actors.reports": (
        "DeadlineExceeded PyroostError "
        "ManagerReport ManagerStatistics Match Orphan Progress Report StageStatistics Statistics"
    ),
    "features.run.activation": "Activation",
    "features.packages": "ChangedPackage PackageDiff PackageReport",
    "locators.model.packages": "Package",
    "locators.disk.calls": "Cancelled",
    "locators.disk.context": "Context",
    "locators.model.plan": "Plan Refusal Result",
    "locators.layouts.locator": "Claim Preference",
    "locators.model.record": "Considered Environment Problem Selection Tool",
}

__all__ = [
    "Activation",
    "Added",
    "Cancelled",
    "Change",
    "ChangedPackage",
    "Claim",
    "Considered",
    "Context",
    "DeadlineExceeded",
    "Environment",
    "Manager",
    "ManagerReport",
    "ManagerStatistics",
    "Match",
    "Orphan",
    "Package",
    "PackageDiff",
    "PackageReport",
    "Plan",
    "Preference",
    "Problem",
    "Progress",
    "PyroostError",
    "Refusal",
    "Removed",
    "Report",
    "Result",
    "Resync",
    "Roost",
    "Selected",
    "Selection",
    "Snapshot",
    "StageStatistics",
    "Statistics",
    "Tool",
    "discover",
    "open_roost",
    "packages",
    "resolve",
    "to_json",
    "which",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "aio":
            return __import__("pyroost.aio", fromlist=["open_roost"])
        for module, names in _EXPORTS.items():
            if name in names.split():
                value = getattr(__import__(f"pyroost.{module}", fromlist=[name]), name)
                _adopt_loaded_names()
                return value
        raise AttributeError(f"module 'pyroost' has no attribute {name!r}")

    def _adopt_loaded_names() -> None:
        """Public classes give ``pyroost`` as their module, since the private ones may move."""
        import sys

        for module, names in _EXPORTS.items():
            loaded = sys.modules.get(f"pyroost.{module}")
            for name in names.split():
                if hasattr(loaded, name):
                    value = globals()[name] = getattr(loaded, name)
                    if isinstance(value, type):
                        value.__module__ = __name__

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
