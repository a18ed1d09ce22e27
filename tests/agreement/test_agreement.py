import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tests.agreement import recorded
from tests.agreement.comparison import Choice, compare, replay, try_live
from tests.agreement.departures import DEPARTURES
from tests.agreement.judge import Answer, Judge, RealThings
from tests.agreement.layout import Layout
from tests.agreement.shrinking import shrink
from tests.agreement.tools import TOOLS, generate
from tests.support.needs import program

QUICK_STRIDE = 2
"""The quick tests replay every second layout, and the slow ones the rest."""
LIVE_SAMPLE = 3

VENV = ("venv", "@/app/.venv", "@/python", "3.12.1", "uv")
SIMPLE = Layout("uv", "@/app", (("python", "@/python", "3.12.1"), VENV))


@pytest.mark.parametrize("is_quick", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", TOOLS)
def test_which_and_run_agree_with_the_recorded_answers(name, is_quick):
    tool = TOOLS[name]
    _, answers = recorded.load(tool)
    unexplained = []
    for seed in range(tool.layouts):
        if (seed % QUICK_STRIDE == 0) != is_quick:
            continue
        layout = generate(tool, seed)
        result = replay(layout, answers[layout.digest])
        if result.is_unexplained:
            unexplained.append(f"seed {seed}: {layout}\n{result}")
    assert not unexplained, "\n\n".join(unexplained[:3])


@pytest.mark.slow
@pytest.mark.zoo
@pytest.mark.parametrize("name", TOOLS)
def test_which_and_run_agree_with_the_plain_command(name, zoo, tmp_path):
    """On Pythons that start. It also shows that stand-ins and forking change no answer."""
    program("unshare")
    if name == "mise":
        program("mise")
    tool, things = TOOLS[name], RealThings(zoo.folder, tmp_path)
    version, answers = recorded.load(tool)
    with closing(Judge(tool, things)) as judge:
        is_the_recorded_version = judge.version() == version
        for seed in range(0, tool.layouts, tool.layouts // LIVE_SAMPLE):
            layout = generate(tool, seed)
            result = try_live(layout, judge, things)
            assert not result.is_unexplained, f"seed {seed}: {layout}\n{result}"
            if is_the_recorded_version:
                assert result.theirs == answers[layout.digest]


def test_each_layout_has_a_recorded_answer_and_most_have_a_python_to_run():
    total = 0
    for tool in TOOLS.values():
        _, answers = recorded.load(tool)
        digests = {generate(tool, seed).digest for seed in range(tool.layouts)}
        assert digests == answers.keys(), f"run `python3 dev.py agree record {tool.name}`"
        assert len(digests) >= 100
        assert sum(each.outcome == "runs" for each in answers.values()) > len(answers) / 2
        total += len(digests)
    assert total >= 2000


def test_recorded_answers_hold_no_path_of_the_machine_and_no_address():
    for path in Path(recorded.__file__).with_name("answers").iterdir():
        assert not re.search(r'[" ]/\w|://|layout-', path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("answer", "difference"),
    [
        (Answer("runs", "@/app/.venv", {"VIRTUAL_ENV": "@/app/.venv"}), None),
        (Answer("runs", "@/app/.venv", {"APP_MODE": "debug"}), "variables"),
        (Answer("runs", "@/python"), "other"),
        (Answer("makes", "@/app/.venv"), "replaces"),
        (Answer("makes"), "makes"),
        (Answer("refuses", "no"), "refuses"),
    ],
)
def test_each_kind_of_difference_is_noticed(answer, difference):
    result = replay(SIMPLE, answer)
    assert (result.difference, result.is_unexplained) == (difference, difference is not None)


def test_a_departure_excuses_only_the_python_that_the_reason_names():
    layout = replace(SIMPLE, tool="pyenv")
    reason = (
        "it asks for 3.1, which pyenv has not installed; pyenv itself would start @/a/bin/python"
    )
    ours = Choice(None, reason, {})
    assert not compare(layout, Answer("runs", "@/a"), ours).is_unexplained
    assert compare(layout, Answer("runs", "@/b"), ours).is_unexplained


def test_a_broken_choice_does_not_pass_for_the_one_that_the_tool_ran():
    broken = replace(SIMPLE, parts=(VENV,))
    assert replay(broken, Answer("runs", "@/app/.venv")).difference == "none"


def test_shrinking_keeps_the_cause_its_base_and_what_is_essential():
    noise = [("folder", f"@/{number}") for number in range(20)]
    parts = (*noise[:9], *SIMPLE.parts, *noise[9:])
    layout = replace(SIMPLE, parts=parts, essential=frozenset([noise[-1]]))
    assert shrink(layout, lambda each: VENV in each.parts).parts == (*SIMPLE.parts, noise[-1])


def test_the_manual_lists_each_departure():
    manual = (Path(__file__).parents[2] / "docs/reference/choosing.md").read_text(encoding="utf-8")
    assert [each.name for each in DEPARTURES if f"| {each.name} |" not in manual] == []
