"""Poetry's part in a repair or a restore."""

import os

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_toml
from pyroost.locators.model.plan import Plan, Write
from pyroost.locators.model.versions import series


def plan_repair(draft: Plan, context: Context) -> Plan:
    """Put back the choice of ``poetry env use``, unless another has been made since."""
    import tomlkit

    folder, name = os.path.split(draft.prefix)
    path, stem = os.path.join(folder, "envs.toml"), name.rpartition("-py")[0]
    receipt = draft.receipt
    if not (receipt and receipt.version and stem and path in receipt.registered_in):
        return draft
    if stem in read_toml(path, context):
        return draft
    entry = tomlkit.dumps({stem: {"minor": series(receipt.version), "patch": receipt.version}})
    return draft.adding(Write(path, f"{context.disk.text(path) or ''}\n{entry}"))
