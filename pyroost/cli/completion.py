"""``completion``: what the word at the cursor could become.

Each script hands the command line back to this command, which reads the real parser. So a saved
script never goes out of date. When there are no candidates, the shell completes file names.
An argument's metavar says whether its values are to be found in a listing.
"""

import argparse
from argparse import Namespace
from collections.abc import Sequence
from typing import NamedTuple

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import Invocation
from pyroost.actors.reports import Report
from pyroost.cli import options
from pyroost.cli.console import (
    COMPLETE,
    Console,
    Exit,
)
from pyroost.cli.main import COMMANDS, build_parser
from pyroost.cli.options import Parser
from pyroost.cli.reporting import (
    request,
)
from pyroost.features.listing import REFRESH
from pyroost.locators.model.record import (
    names_of,
    shown_names,
)

DEADLINE = 1.5
"""Seconds. Someone is waiting at the keyboard."""

_LISTED = ("ENV", "KIND", "MANAGER")

_SCRIPTS = {
    "bash": r"""
_pyroost() {
    local word last head words=() after=()
    for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
        # bash breaks a name such as app:test or app@3.12 into several words.
        if [[ ${last-} && ( $word == [:@]* || $last == [:@] ) ]]; then
            words[${#words[@]}-1]+=$word
        else
            words+=("$word")
        fi
        last=$word
    done
    for word in "${words[@]:0:${#words[@]}-1}"; do
        [[ $word == = ]] || after+=("--after=$word")
    done
    word=${words[${#words[@]}-1]#=}
    head=
    [[ $# -gt 1 && $word == *"$2" ]] && head=${word%"$2"}
    COMPREPLY=()
    while IFS= read -r word; do COMPREPLY+=("${word#"$head"}"); done < <(
        command pyroost completion "${after[@]}" "--complete=$word" 2>/dev/null
    )
}
complete -o default -o bashdefault -F _pyroost pyroost
""",
    "zsh": r"""
#compdef pyroost
_pyroost() {
    local -a after found
    after=(${words[2,CURRENT-1]})
    compset -P 1 '--*=' && after+=(${IPREFIX%=})
    found=(${(f)"$(command pyroost completion --after=${^after} "--complete=$PREFIX" 2>/dev/null)"})
    if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _pyroost ]]; then _pyroost "$@"; else compdef _pyroost pyroost; fi
""",
    "fish": r"""
function __pyroost_ask
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -g __pyroost_found (
        command pyroost completion --after=$words[2..] "--complete=$current" 2>/dev/null
    )
    set -q __pyroost_found[1]
end
complete -c pyroost -e
complete -c pyroost -f -n __pyroost_ask -a '$__pyroost_found'
""",
    "powershell": r"""
Register-ArgumentCompleter -Native -CommandName pyroost -ScriptBlock {
    param($current, $command, $cursor)
    $after = @($command.CommandElements | Select-Object -Skip 1 |
        Where-Object { $_.Extent.EndOffset -lt $cursor } |
        ForEach-Object { '--after=' + $_.Extent.Text })
    pyroost completion @after "--complete=$current" 2>$null | ForEach-Object {
        [System.Management.Automation.CompletionResult]::new($_, $_, 'ParameterValue', $_)
    }
}
""",
}


class Wanted(NamedTuple):
    """What is being completed: the candidates are those of ``words`` that begin with ``start``."""

    start: str = ""
    words: Sequence[str] = ()
    listed: str | None = None
    """The metavar of an argument whose words are to be found in a listing instead."""
    head: str = ""
    """What goes before each candidate, such as ``--kind=``."""

    def candidates(self) -> list[str]:
        return [self.head + word for word in self.words if word.startswith(self.start)]


def declare_completion(parser: Parser) -> None:
    parser.epilog = """\
examples:
  eval "$(pyroost completion bash)"                   in ~/.bashrc
  eval "$(pyroost completion zsh)"                    in ~/.zshrc, after compinit
  pyroost completion fish | source                    in ~/.config/fish/config.fish
  pyroost completion powershell | Out-String | Invoke-Expression     in $PROFILE"""
    options.add_shell(parser)
    parser.add_argument("--after", action="append", default=[], help=argparse.SUPPRESS)
    parser.add_argument("--complete", help=argparse.SUPPRESS)
    parser.set_defaults(seconds=DEADLINE)
    parser.runs(complete, _answer_from_parser, served=True)


def _answer_from_parser(arguments: Namespace, console: Console) -> Invocation | Exit:
    """Most questions need no listing."""
    if arguments.complete is None:
        console.print_lines([_SCRIPTS[options.chosen_shell(arguments, console)].strip()])
        return Exit(COMPLETE)
    # Before Python 3.13, argparse reads the value "--" as an empty list.
    *before, current = [w if w != [] else "--" for w in (*arguments.after, arguments.complete)]
    arguments.wanted = wanted = what_is_wanted(before, current)
    if wanted.listed:
        return options.for_project(arguments, console)
    console.print_lines(wanted.candidates())
    return Exit(COMPLETE)


async def complete(caller: Caller, arguments: Namespace, console: Console) -> int:
    """Offer what a listing finds within ``DEADLINE``. One that is incomplete will do."""
    wanted: Wanted = arguments.wanted
    report: Report = await request(REFRESH, caller, arguments, console)

    def print_candidates() -> None:
        words = sorted(filter(_is_plain, _found(report, wanted.listed, wanted.start)))
        console.print_lines(wanted._replace(words=words).candidates())

    await console.render(print_candidates)
    return COMPLETE


def what_is_wanted(before: list[str], current: str) -> Wanted:
    """What ``current`` could become, after the words ``before`` it on the command line."""
    if "--" in before:
        return Wanted()
    command = [word for word in before if word in COMMANDS][:1]
    parser = build_parser(*command)
    awaiting = None
    given = 0
    for word in before:
        operand = _operand(parser, given)
        if awaiting:
            awaiting = None
        elif word.startswith("-"):
            option = parser.option(word)
            awaiting = option if option and option.nargs != 0 else None
        elif operand and isinstance(operand.choices, dict) and word in operand.choices:
            parser, given = operand.choices[word], 0
        elif any(each.nargs == argparse.REMAINDER for each in parser.arguments):
            return Wanted()  # the rest belongs to another program
        else:
            given += 1
    name, equals, value = current.partition("=")
    if awaiting:
        return _values(awaiting, current)
    if equals and (option := parser.option(name)):
        return _values(option, value)._replace(head=f"{name}=")
    if current.startswith("-"):
        shown = (each for each in parser.arguments if each.help != argparse.SUPPRESS)
        return Wanted(current, [word for each in shown for word in each.option_strings])
    operand = _operand(parser, given)
    # After --all, the operands of repair are folders.
    return _values(operand, current) if operand and "--all" not in before else Wanted()


def _operand(parser: Parser, place: int) -> argparse.Action | None:
    operands = [each for each in parser.arguments if not each.option_strings]
    if place < len(operands):
        return operands[place]
    return operands[-1] if operands and operands[-1].nargs in ("*", "+") else None


def _values(argument: argparse.Action, start: str) -> Wanted:
    if argument.metavar in _LISTED and (not start or _is_plain(start)):
        return Wanted(start, listed=str(argument.metavar))
    return Wanted(start, list(argument.choices or ()))


def _found(report: Report, metavar: str | None, start: str) -> set[str]:
    if metavar == "MANAGER":
        return {manager.name for manager in report.managers}
    records = report.environments
    if metavar == "KIND":
        return {record.kind for record in records}
    shown = shown_names(records)
    words = set()
    for record in records:
        names = [shown[record.id], *(names_of(record) if start else ())]
        words.update([name for name in names if name.startswith(start) and _is_plain(name)][:1])
    return words


def _is_plain(word: str) -> bool:
    """Whether every shell takes it unquoted. A stranger's project may choose a name."""
    return word[:1].isalnum() and all(each.isalnum() or each in "._-+:@" for each in word)
