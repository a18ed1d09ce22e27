"""The user's Jupyter kernels that start an environment's Python, and so must go with it."""

import json
import os

from pyroost.locators.common.belongings import keeping
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_json
from pyroost.locators.model.plan import Plan, Remove
from pyroost.locators.model.record import is_within
from pyroost.tasks.kernels import SPEC, users_kernels
from pyroost.tasks.receipts import scrubbed


def removing_kernels(plan: Plan, context: Context) -> Plan:
    for folder, program in context.disk.shared(_kernels, context=context).items():
        if not is_within(program, plan.prefix) or is_within(folder, plan.prefix):
            continue
        path = os.path.join(folder, SPEC)
        spec = dict(read_json(path, context))
        spec.pop("env", None)  # it may hold secrets, and the trash has the file itself
        plan = keeping(plan, path, scrubbed(json.dumps(spec, indent=1)))
        others = [name for name in context.disk.listing(folder) if not name.startswith("logo-")]
        plan = plan.adding(Remove(folder if others == [SPEC] else path))
    return plan


def _kernels(context: Context) -> dict[str, str]:
    """Each kernel's real folder, with the real folder of the program that it starts."""
    real = context.disk.real
    kernels = users_kernels(context)
    return {real(k.folder): real(os.path.dirname(k.program)) for k in kernels if k.program}
