"""Compare `which` and `run` with the real tools. Only `replay` works without the zoo and mise."""

import argparse
import os
import sys
import tempfile
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

from tests.agreement import recorded
from tests.agreement.comparison import built, replay, try_live
from tests.agreement.departures import came_later
from tests.agreement.judge import Judge, RealThings
from tests.agreement.shrinking import shrink
from tests.agreement.tools import TOOLS, generate
from tests.pins import OLDEST


def replay_command(tool, seeds, options):
    """compare with the recorded answers"""
    version, answers = recorded.load(tool)

    def ask(layout):
        if layout.digest not in answers:
            sys.exit(f"{tool.name} has no recorded answer for this layout: run `record`\n{layout}")
        return replay(layout, answers[layout.digest])

    return _report(tool, version, seeds, ask, options)


def live_command(tool, seeds, options):
    """compare with the tool itself, on any seeds"""
    with _open_judge(tool, options) as (judge, things):
        return _report(
            tool, judge.version(), seeds, lambda layout: try_live(layout, judge, things), options
        )


def record_command(tool, seeds, options):
    """ask the tool about each layout that has no answer from this version, and about --seeds"""
    old_version, old = recorded.load(tool)
    layouts = [generate(tool, seed) for seed in range(tool.layouts)]
    again = seeds if options.seeds else ()
    with _open_judge(tool, options) as (judge, things):
        version, answers = judge.version(), {}
        for seed, layout in enumerate(layouts):
            if version == old_version and layout.digest in old and seed not in again:
                answers[layout.digest] = old[layout.digest]
            else:
                with built(layout, things) as tree:
                    answers[layout.digest] = judge.ask(tree)
    recorded.save(tool, version, answers)
    print(f"{tool.name} {version}:", dict(Counter(each.outcome for each in answers.values())))
    return True


def shrink_command(tool, seeds, options):
    """cut each unexplained disagreement down to a small layout"""
    all_agree = True
    with _open_judge(tool, options) as (judge, things):
        for seed in seeds:
            layout = generate(tool, seed)
            first = try_live(layout, judge, things)
            if not first.is_unexplained:
                continue

            def still_fails(smaller, first=first):
                result = try_live(smaller, judge, things)
                return result.is_unexplained and result.difference == first.difference

            all_agree, layout = False, shrink(layout, still_fails)
            print(f"seed {seed}: {layout}\n{try_live(layout, judge, things)}\n", flush=True)
    return all_agree


@contextmanager
def _open_judge(tool, options):
    if not os.environ.get("PYROOST_ZOO"):
        sys.exit("the real tools are in the zoo: set PYROOST_ZOO")
    with tempfile.TemporaryDirectory() as scratch:
        things = RealThings(os.environ["PYROOST_ZOO"], Path(scratch))
        with closing(Judge(tool, things, fork=not options.plain)) as judge:
            yield judge, things


def _report(tool, version, seeds, ask, options):
    agreed, departed, unexplained = Counter(), Counter(), []
    for seed in seeds:
        layout = generate(tool, seed)
        result = ask(layout)
        if result.is_unexplained and OLDEST and (why := came_later(layout, result.theirs)):
            departed[why] += 1
            continue
        if result.is_unexplained:
            unexplained.append(seed)
        elif result.departure:
            departed[result.departure.name] += 1
        else:
            agreed["on a Python" if result.ours.prefix else "that there is none"] += 1
        if options.verbose > 1 or (options.verbose and result.is_unexplained):
            print(f"seed {seed}: {layout}\n{result}\n", flush=True)
    print(f"{tool.name} {version}: {len(seeds)} layouts", flush=True)
    for what, count in agreed.most_common():
        print(f"  {count} agree {what}")
    for name, count in departed.most_common():
        print(f"  {count} depart: {name}")
    if unexplained:
        print(f"  {len(unexplained)} unexplained: {','.join(map(str, unexplained))}")
    # An old release that refuses every layout has not been compared at all.
    return not unexplained and not (OLDEST and not agreed["on a Python"])


def _seeds(text):
    seeds = []
    for span in text.split(","):
        first, _, last = span.partition("-")
        seeds += range(int(first), int(last or first) + 1)
    return seeds


def main():
    commands = {
        "replay": replay_command,
        "live": live_command,
        "record": record_command,
        "shrink": shrink_command,
    }
    parser = argparse.ArgumentParser(prog="dev.py agree", description=__doc__)
    summary = "; ".join(f"{name}: {command.__doc__}" for name, command in commands.items())
    parser.add_argument("command", choices=commands, help=summary)
    parser.add_argument("tools", nargs="*", metavar="TOOL", help=f"of {', '.join(TOOLS)}")
    parser.add_argument("--seeds", type=_seeds, help="such as 3,5000-5099 (the recorded ones)")
    parser.add_argument("--plain", action="store_true", help="start a slow tool anew each time")
    parser.add_argument(
        "-v", "--verbose", action="count", default=0, help="show disagreements; twice, every layout"
    )
    options = parser.parse_args()
    for name in options.tools:
        if name not in TOOLS:
            parser.error(f"{name} is not one of {', '.join(TOOLS)}")
    tools = [TOOLS[name] for name in options.tools or TOOLS]
    if OLDEST:
        tools = [tool for tool in tools if tool.name != "pipenv-2027"]
    command = commands[options.command]
    results = [command(tool, options.seeds or range(tool.layouts), options) for tool in tools]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
