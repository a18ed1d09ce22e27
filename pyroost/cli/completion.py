"""``pyroost completion``

Each script hands the command line back to this command, which reads the real parser. So a saved
script never goes out of date. When there are no candidates, the shell completes file names.
An argument's metavar says whether its values are to be found in a listing.
"""

import argparse

from pyroost.cli.main import COMMANDS, build_parser
from pyroost.cli.output import COMPLETE, CommandError, print_lines
from pyroost.cli.parser import Parser
from pyroost.cli.shell_choice import add_shell, chosen_shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.reports import Report

DEADLINE = 1.5
"""Seconds. Someone is waiting at the keyboard."""

EXAMPLES = """\
examples:
  eval "$(pyroost completion bash)"                   in ~/.bashrc
  eval "$(pyroost completion zsh)"                    in ~/.zshrc, after compinit
  pyroost completion fish | source                    in ~/.config/fish/config.fish
  pyroost completion powershell | Out-String | Invoke-Expression     in $PROFILE"""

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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shell(parser)
    parser.add_argument("--after", action="append", default=[], help=argparse.SUPPRESS)
    parser.add_argument("--complete", help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    if arguments.complete is not None:
        # Before Python 3.13, argparse reads the value "--" as an empty list.
        *before, current = [w if w != [] else "--" for w in (*arguments.after, arguments.complete)]
        print_lines(candidates(before, current))
        return COMPLETE
    shell = chosen_shell(arguments)
    print_lines([_SCRIPTS[shell].strip()])
    return COMPLETE


def candidates(before: list[str], current: str) -> list[str]:
    """What ``current`` could become, after the words ``before`` it on the command line."""
    if "--" in before:
        return []
    command = [word for word in before if word in COMMANDS][:1]
    parser = build_parser(command)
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
            return []  # the rest belongs to another program
        else:
            given += 1
    name, equals, value = current.partition("=")
    if awaiting:
        return _values(awaiting, current, command)
    if equals and (option := parser.option(name)):
        return [f"{name}={each}" for each in _values(option, value, command)]
    if current.startswith("-"):
        shown = (each for each in parser.arguments if each.help != argparse.SUPPRESS)
        return [word for each in shown for word in each.option_strings if word.startswith(current)]
    operand = _operand(parser, given)
    # After --all, the operands of repair are folders.
    return _values(operand, current, command) if operand and "--all" not in before else []


def _operand(parser: Parser, place: int) -> argparse.Action | None:
    operands = [each for each in parser.arguments if not each.option_strings]
    if place < len(operands):
        return operands[place]
    return operands[-1] if operands and operands[-1].nargs in ("*", "+") else None


def _values(argument: argparse.Action, start: str, command: list[str]) -> list[str]:
    words = list(argument.choices or ())
    if argument.metavar in ("ENV", "KIND", "MANAGER") and (not start or _is_plain(start)):
        try:
            words = sorted(_found(argument.metavar, start, command))
        except CommandError:  # such as bad settings, which the command itself will explain
            return []
    return [word for word in words if word.startswith(start) and _is_plain(word)]


def _found(metavar: str, start: str, command: list[str]) -> set[str]:
    """What a listing finds within ``DEADLINE``. One that is incomplete will do."""
    from pyroost.cli.asking import ask
    from pyroost.locators.model.record import names_of, shown_names

    how = argparse.Namespace(deadline=DEADLINE, no_daemon=False, verbose=False)
    report: Report = ask("refresh", {"workspaces": None}, how)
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
