"""pyroost finds every Python interpreter and environment on a machine, and never hangs or lies.

Only the names exported here, and those of ``aio``, ``jupyter``, ``steps`` and ``testing``, are
public. They load on first use, so that workers and the daemon's client never import Trio.
"""

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing typing would take the daemon's client longer than its call does
if TYPE_CHECKING:
    from pyroost import aio as aio
    from pyroost._blocking import audit as audit
    from pyroost._blocking import discover as discover
    from pyroost._blocking import packages as packages
    from pyroost._blocking import resolve as resolve
    from pyroost._blocking import to_json as to_json
    from pyroost._blocking import which as which
    from pyroost._roost import Roost as Roost
    from pyroost._roost import open_roost as open_roost
    from pyroost.actors.messages import Added as Added
    from pyroost.actors.messages import Change as Change
    from pyroost.actors.messages import Removed as Removed
    from pyroost.actors.messages import Resync as Resync
    from pyroost.actors.messages import Selected as Selected
    from pyroost.actors.messages import Snapshot as Snapshot
    from pyroost.actors.reports import DeadlineExceeded as DeadlineExceeded
    from pyroost.actors.reports import ManagerReport as ManagerReport
    from pyroost.actors.reports import ManagerStatistics as ManagerStatistics
    from pyroost.actors.reports import Match as Match
    from pyroost.actors.reports import Orphan as Orphan
    from pyroost.actors.reports import Progress as Progress
    from pyroost.actors.reports import PyroostError as PyroostError
    from pyroost.actors.reports import Report as Report
    from pyroost.actors.reports import StageStatistics as StageStatistics
    from pyroost.actors.reports import Statistics as Statistics
    from pyroost.actors.worker.plugins import Manager as Manager
    from pyroost.features.audit.auditing import Audit as Audit
    from pyroost.features.audit.database import Database as Database
    from pyroost.features.audit.findings import AuditFinding as AuditFinding
    from pyroost.features.audit.findings import Unchecked as Unchecked
    from pyroost.features.packages import ChangedPackage as ChangedPackage
    from pyroost.features.packages import PackageDiff as PackageDiff
    from pyroost.features.packages import PackageReport as PackageReport
    from pyroost.features.run.activation import Activation as Activation
    from pyroost.locators.disk.calls import Cancelled as Cancelled
    from pyroost.locators.disk.context import Context as Context
    from pyroost.locators.layouts.locator import Claim as Claim
    from pyroost.locators.layouts.locator import Preference as Preference
    from pyroost.locators.model.plan import Plan as Plan
    from pyroost.locators.model.plan import Refusal as Refusal
    from pyroost.locators.model.plan import Result as Result
    from pyroost.locators.model.record import Considered as Considered
    from pyroost.locators.model.record import Environment as Environment
    from pyroost.locators.model.record import Package as Package
    from pyroost.locators.model.record import Problem as Problem
    from pyroost.locators.model.record import Selection as Selection
    from pyroost.locators.model.record import Tool as Tool

_EXPORTS = {
    "pyroost._blocking": "audit discover packages resolve to_json which",
    "pyroost._roost": "Roost open_roost",
    "pyroost.actors.messages": "Added Change Removed Resync Selected Snapshot",
    "pyroost.actors.reports": (
        "DeadlineExceeded ManagerReport ManagerStatistics Match Orphan Progress PyroostError "
        "Report StageStatistics Statistics"
    ),
    "pyroost.actors.worker.plugins": "Manager",
    "pyroost.features.audit.auditing": "Audit",
    "pyroost.features.audit.database": "Database",
    "pyroost.features.audit.findings": "AuditFinding Unchecked",
    "pyroost.features.packages": "ChangedPackage PackageDiff PackageReport",
    "pyroost.features.run.activation": "Activation",
    "pyroost.locators.disk.calls": "Cancelled",
    "pyroost.locators.disk.context": "Context",
    "pyroost.locators.layouts.locator": "Claim Preference",
    "pyroost.locators.model.plan": "Plan Refusal Result",
    "pyroost.locators.model.record": "Considered Environment Package Problem Selection Tool",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:  # a type checker would take any name for public
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "aio":
            return import_module("pyroost.aio")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'pyroost' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_MODULE_OF[name]), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
