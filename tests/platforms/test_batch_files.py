"""What ``run`` gives to a batch file stays text."""

import pytest

from pyroost.supervision.processes.windows import batch_command_line


def test_what_cmd_would_act_on_is_quoted():
    words = [r"C:\R&D\tool.cmd", "-x", "a&b", "c>=1", "", "^", "my folder\\"]
    assert batch_command_line(words) == r'"C:\R&D\tool.cmd" -x "a&b" "c>=1" "" "^" "my folder\\"'


@pytest.mark.parametrize("word", ["%PATH%", 'a"&b', "a\nb", "a\rb"])
def test_what_quotes_do_not_protect_is_refused(word):
    with pytest.raises(OSError, match="batch file"):
        batch_command_line(["tool.cmd", word])
