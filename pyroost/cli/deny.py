"""``pyroost deny``"""

import argparse

from pyroost.cli import allow
from pyroost.cli.output import COMPLETE
from pyroost.features.text import complain

EXAMPLES = """\
examples:
  pyroost deny                the project that you are in
  pyroost deny ~/code/app

The hook then neither activates its environment nor offers to."""

add_arguments = allow.add_arguments


def run(arguments: argparse.Namespace) -> int:
    ruling = allow.store_rule(arguments, allowed=False)
    complain(f"the shell hook will not activate the environment of {ruling.folder}")
    return COMPLETE
