"""The jobs that a method is going to ask for, so that the scout can do them first. No Trio."""

from typing import Any

import msgspec

from pyroost.actors.contracts.jobs import Errand, name_of
from pyroost.actors.contracts.setup import Forecast, Invocation
from pyroost.actors.worker.errands import choose, read_setup
from pyroost.tasks.orphans import foresee_orphans


def forecast_of(method: str, fields: dict[str, Any]) -> Forecast:
    setup = Errand.of(read_setup, msgspec.convert(fields, Invocation))
    if method == "refresh":
        return Forecast(setup, scans=True, follow_up=name_of(foresee_orphans))
    if method in ("which", "activation") and not fields.get("environment"):
        ignore_active = fields.get("ignore_active", False)
        choice = Errand.of(choose, fields["path"], (), {}, ignore_active, fields["variables"])
        return Forecast(setup, (choice,))
    return Forecast(setup)
