from pyroost.features.hook.rules import rule_file, rule_text
from tests.support.inprocess import call, context_for
from tests.support.trees import write


def state_of(machine):
    return str(machine.home / ".local/state/pyroost")


def allow(machine, *folders, allowed=True):
    """As the command would, in far less time."""
    for folder in map(str, folders):
        text = call(rule_text, folder, allowed, context_for(machine.folder))
        write(rule_file(state_of(machine), folder), text)
