"""Which managers cannot affect a filtered listing, and so need not be asked.

There are fewer than one would think. A record's kind goes by its files, whoever found it, and
most managers can come upon anything: a conda environment may be known only through PATH, and a
venv may lie among pyenv's versions. Sparing one of those could drop a record or an alias.
"""

from collections.abc import Sequence

from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import Locator, locators_of
from pyroost.locators.model.record import SCRIPT, WORKSPACE

_FIND_NO_INSTALLATIONS = (WORKSPACE, "conda")


def irrelevant_managers(
    kinds: Sequence[str], managers: Sequence[str], bases_only: bool, context: Context
) -> set[str]:
    """For a listing by the built-in managers alone. An empty filter lets everything pass."""
    locators = locators_of(context)
    everyone = {WORKSPACE, *(each.manager for each in locators)}
    known_kinds = {kind for each in locators for kind in each.kinds}
    if not (known_kinds.issuperset(kinds) and everyone.issuperset(managers)):
        return set()  # it takes a whole listing to say what there is instead
    wanted = [each for each in locators if _passes(each, kinds, managers)]
    claimants = {each.manager for each in wanted}
    # The others leave a script's environment to its own manager, which finds nothing else.
    irrelevant = everyone - {SCRIPT} if claimants <= {SCRIPT} else {SCRIPT} - claimants
    environments = {"conda"} if bases_only else {"venv", "conda"}  # conda's root is both
    if not any(environments.intersection(each.discovery.styles) for each in wanted):
        irrelevant.update(_FIND_NO_INSTALLATIONS)
    # Whatever the filter, the report gives the id of the active environment.
    for each in locators:
        if any(context.variable(name) for name in each.choice.active_variables):
            irrelevant -= {each.manager, SCRIPT}
    return irrelevant


def _passes(locator: Locator, kinds: Sequence[str], managers: Sequence[str]) -> bool:
    """Whether a record that it claims could pass the filter."""
    has_kind = any(kind in locator.kinds for kind in kinds or locator.kinds)
    return has_kind and (not managers or locator.manager in managers)
