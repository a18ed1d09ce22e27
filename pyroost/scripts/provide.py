"""Carry out a plan: reuse the environment that is there, or have one built."""

from pyroost.locators.record import Environment, is_within
from pyroost.scripts.files import mark_used, stored_sidecar
from pyroost.scripts.lock import Lock
from pyroost.scripts.orders import BuildError
from pyroost.scripts.planning import Plan


def provide(plan: Plan) -> Environment:
    """Raises ``BuildError``."""
    existing = plan.existing
    if existing and (_renew(existing, plan.survey.root) or plan.survey.associated):
        return existing
    if plan.order is None:
        raise BuildError("its environment is being changed by another process; try again")

    from pyroost.scripts.commission import commission

    environment = commission(plan.order)
    assert environment is not None
    return environment


def _renew(environment: Environment, root: str) -> bool:
    """Note the use, so that a prune spares the entry. False if one may have come first."""
    prefix = environment.prefix
    if prefix is None or environment.kind != "script" or not is_within(prefix, root):
        return True
    lock = Lock(prefix)
    try:
        if lock.try_acquire():
            return False
        mark_used(prefix)
        return stored_sidecar(prefix) is not None
    except OSError:  # a cache that cannot be written can still be used
        return True
    finally:
        lock.release()
