"""``use``, from the host's side: find what the user named, and have a worker record it."""

import os

from pyroost.actors.hub import DeadlineExceeded, PyroostError
from pyroost.actors.jobs import Errand
from pyroost.actors.tenant import Tenant
from pyroost.choosing.calls import which
from pyroost.locators.context import Run
from pyroost.locators.record import Environment
from pyroost.supervision.deadline import Deadline

_SHARE_OF_SEARCH = 0.7


def _errand(name: str, argument: object) -> Errand:
    return Errand(f"pyroost.choosing.redirect:{name}", argument, pure=False)


async def project_at(tenant: Tenant, folder: str, deadline: Deadline, *, around: bool) -> str:
    return (await tenant.ask(_errand("find_project", (folder, around)), str, deadline)).value


async def find_named(
    tenant: Tenant, named: str, path: str, run: Run, deadline: Deadline, project: str | None
) -> Environment:
    """``named`` is what the user typed, and ``path`` is that as an absolute path."""
    is_path = "/" in named or os.sep in named
    if is_path or (await tenant.ask(_errand("may_be_meant", path), bool, deadline)).value:
        return (await tenant.resolve(path, run, deadline)).value
    return await _by_name(tenant, named, project, deadline)


async def use(tenant: Tenant, project: str, named: str, path: str, deadline: Deadline) -> str:
    record = await find_named(tenant, named, path, "known", deadline, project)
    done = (await tenant.ask(_errand("write_redirect", (project, record)), str, deadline)).value
    selection = await which(tenant, project, deadline)
    if selection.complete and (selection.environment and selection.environment.id) != record.id:
        # Only a redirect outranks everything, and a .venv folder cannot be one.
        raise PyroostError(f"{done}, but something else comes first: {selection.reason}")
    return done


async def unset(tenant: Tenant, project: str, deadline: Deadline) -> str:
    return (await tenant.ask(_errand("remove_redirect", project), str, deadline)).value


async def _by_name(
    tenant: Tenant, name: str, project: str | None, deadline: Deadline
) -> Environment:
    report = await tenant.look(
        "all", deadline.capped(deadline.length * _SHARE_OF_SEARCH), fresh=True
    )
    found = [r for r in report.environments if name in (r.name, r.id)]
    found = [r for r in found if project and r.project == project] or found
    if len(found) == 1:
        return found[0]
    if found:
        paths = ", ".join(str(each.prefix) for each in found)
        raise PyroostError(f"several environments are named {name}, so give a path: {paths}")
    if unfinished := [each.name for each in report.managers if each.status != "ok"]:
        raise DeadlineExceeded(f"found no {name}, but {', '.join(unfinished)} did not finish")
    raise PyroostError(
        f"{name} is neither an environment here nor the name of one: see `pyroost list`"
    )
