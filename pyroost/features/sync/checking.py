"""Tell whether a sync is due, for ``sync`` itself and for ``doctor``. No tool need be installed."""

from pyroost.actors.change.journal import has_journals
from pyroost.features.hook.allowing import plan_rule
from pyroost.features.sync.declared import declared_by
from pyroost.features.sync.drift import Difference, Drift, drift_of
from pyroost.features.sync.planning import checked_choices, fault_of, own_environment, project_at
from pyroost.features.sync.wanted import Choices
from pyroost.locators.choice import candidates
from pyroost.locators.choice.answer import without_active
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.locator import Locator
from pyroost.locators.layouts.projects import project_around, starting_at
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import Environment, is_base
from pyroost.locators.tools import conda, venv


def check(context: Context, path: str, choices: Choices) -> Drift:
    """An errand. How the project around ``path`` differs from what ``sync`` would make of it."""
    project = project_at(path, context)
    inside = starting_at(project, without_active(context))
    tool, root, record = _owner(project, inside)
    if record is None and project_around(project, context) is None:
        raise BadInput(f"{project} is in no project", "not-a-project")
    if record is None or fault_of(record):
        message = (
            f"its environment is broken: {fault_of(record)}" if record else "it has no environment"
        )
        differences = (Difference("no-environment", message),)
        return Drift(
            project=root, prefix=record.prefix if record else None, differences=differences
        )
    choices = checked_choices(choices, root, tool, declared_by(root, tool.manager, inside), inside)
    return drift_of(root, tool.manager, record, inside, choices)


def has_nothing_to_store(context: Context, path: str) -> bool:
    """An errand. Whether a sync with no steps is done, with no change to await or rule to write."""
    try:
        return not (has_journals(context) or plan_rule(context, path, True, True, True).plan.steps)
    except BadInput:  # the sync will say why
        return False


def drift_behind(record: Environment, context: Context) -> Drift | None:
    """How an environment has fallen behind its project, if it is that project's own and has."""
    if not (record.project and record.prefix):
        return None
    inside = starting_at(record.project, context)
    tool, root, own = _owner(record.project, inside)
    if own is None or own.prefix != record.prefix:
        return None
    drift = drift_of(root, tool.manager, record, inside)
    return drift if drift.differences else None


def _owner(project: str, context: Context) -> tuple[Locator, str, Environment | None]:
    """The tool that ``sync`` would go by, the folder that it works in, and the environment."""
    for tool, preference in candidates.of_tools("project", project, context):
        record = identify(preference.path, context, "known") if preference.path else None
        root = candidates.workspace_of(project, context)
        return tool, root, None if record is None or is_base(record) else record
    record = own_environment(project, context)
    has_file = not context.disk.listing(project).keys().isdisjoint(conda.PROJECT_FILES)
    is_condas = has_file and record is not None and record.kind == "conda"
    return conda.LOCATOR if is_condas else venv.LOCATOR, project, record
