from pyroost.features.hook.rules import rule_file, rule_text
from tests.support.trees import write


def state_of(machine):
    return str(machine.home / ".local/state/pyroost")


def allow(machine, *folders, allowed=True):
    """As the command would, in far less time."""
    for folder in map(str, folders):
        write(rule_file(state_of(machine), folder), rule_text(folder, allowed, str(machine.home)))
