"""``pyroost-pet``: PET's command line. Like PET's, its commands exit 0 whatever they found."""

import argparse
import os
import sys
from argparse import Namespace
from collections import Counter
from functools import partial
from typing import NoReturn

import msgspec

from pyroost import __version__
from pyroost.actors.caller import starting_now
from pyroost.actors.finder.client import INSIDE_FINDER
from pyroost.actors.reports import PyroostError
from pyroost.actors.runtime import Runtime
from pyroost.cli import options
from pyroost.cli.console import COMPLETE, Console
from pyroost.cli.options import Parser
from pyroost.cli.process import exit_after, log_to_standard_error, run_with_runtime
from pyroost.daemon.stdio import standard_streams
from pyroost.features.editors import ENVIRONMENTS, extension_running
from pyroost.features.requests import DEFAULT_DEADLINE
from pyroost.features.text import literal
from pyroost.pet.errands import are_all_files
from pyroost.pet.finder import Configuration, DropIn, absolute, describe_omission
from pyroost.pet.records import PetEnvironment, as_pet, further_managers, kind_named, listed
from pyroost.pet.server import PetServer
from pyroost.supervision.processes.fork_server import current_directory

_EXAMPLES = """\
examples:
  pyroost-pet server                       serve an editor on standard input and output
  pyroost-pet find --json                  this machine's and this folder's environments
  pyroost-pet find --kind conda --list     only conda's, in full
  pyroost-pet resolve .venv/bin/python     describe one interpreter"""


async def serve(runtime: Runtime, arguments: Namespace, console: Console) -> int:
    """Answer an editor on standard input and output, until the input closes."""
    # pyroost itself, running this as an external finder, wants every record as it is.
    plain = os.environ.get("PYROOST_PET_PLAIN") or os.environ.get(INSIDE_FINDER)
    # The other extensions choose and label by rules of their own.
    for_picker = not plain and extension_running(sys.argv[0]) in (None, ENVIRONMENTS)
    async with standard_streams() as stream:
        await PetServer(runtime, stream, arguments.deadline, for_picker=for_picker).serve()
    return COMPLETE


async def find(runtime: Runtime, arguments: Namespace, console: Console) -> int:
    """Search once, and print what was found."""
    drop_in, deadline = DropIn(runtime), starting_now(arguments.deadline)
    given = absolute(arguments.paths)
    paths = given or absolute([current_directory() or ""])
    lists = arguments.environment_directories or [os.environ.get("PET_ENVIRONMENT_DIRECTORIES", "")]
    configuration = Configuration(
        workspace_directories=paths,
        environment_directories=tuple(",".join(lists).split(",")),
        conda_executable=arguments.conda_executable,
        pipenv_executable=arguments.pipenv_executable,
        poetry_executable=arguments.poetry_executable,
        cache_directory=arguments.cache_directory,
    )
    await drop_in.configure(configuration, deadline)
    only_paths = arguments.workspace or (
        given and await drop_in.read(are_all_files, given, deadline=deadline)
    )
    found = await drop_in.search(deadline, paths, everywhere=not only_paths)

    environments = listed(found.environments)
    managers = list(dict.fromkeys(each.manager for each in environments if each.manager))
    managers += further_managers(managers, found.tools)
    environments = [each for each in environments if arguments.kind in (None, each.kind)]
    for report in found.omitted:
        console.say(describe_omission(report))
    # An editor's default search paths rarely all exist, and it takes standard error for errors.
    for warning in found.warnings if arguments.verbose or not arguments.json else ():
        console.say(warning)
    if arguments.json:
        answer = {"managers": managers, "environments": environments}
        gaps = {"complete": not found.omitted, "omitted": found.omitted}
        console.print_json(msgspec.to_builtins({**answer, **gaps}))
    else:
        for environment in environments if arguments.list else ():
            console.print_lines([*_describe(environment), ""])
        counts = Counter(each.kind for each in environments)
        console.print_lines([f"{kind:<20} {number}" for kind, number in sorted(counts.items())])
        console.print_lines([f"{'Total':<20} {len(environments)}"])
    return COMPLETE


async def resolve(runtime: Runtime, arguments: Namespace, console: Console) -> int:
    """Describe one interpreter or environment."""
    drop_in, deadline = DropIn(runtime), starting_now(arguments.deadline)
    await drop_in.configure(Configuration(cache_directory=arguments.cache_directory), deadline)
    environment = None
    try:
        # The extension names no workspace here, so the path may be from any.
        environment = as_pet(await drop_in.resolve(arguments.executable, deadline, wary=True))
    except PyroostError as error:
        console.say(str(error))
    if arguments.json:
        console.print_json(msgspec.to_builtins(environment))
    elif environment:
        console.print_lines(_describe(environment))
    return COMPLETE


def _describe(environment: PetEnvironment) -> list[str]:
    fields = msgspec.structs.asdict(environment) | {
        "manager": environment.manager and environment.manager.executable,
        "symlinks": ", ".join(environment.symlinks or ()),
    }
    title = f"{fields.pop('display_name') or 'Environment'} [{fields.pop('kind')}]"
    return list(map(literal, [title, *(f"  {k:<11} {v}" for k, v in fields.items() if v)]))


COMMANDS = {"server": serve, "find": find, "resolve": resolve}


def build_parser() -> Parser:
    parser = Parser(
        prog="pyroost-pet",
        description="Find Python environments, with PET's command line and protocol.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("-V", "--version", action="version", version=f"pyroost-pet {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    server = commands.add_parser("server", help="Serve JSON-RPC on standard input and output")
    find = commands.add_parser("find", help="Find environments")
    resolve = commands.add_parser("resolve", help="Describe one interpreter or environment")

    _add_find_arguments(find)
    resolve.add_argument("executable", type=options.path, metavar="PATH")
    for command in (find, resolve):
        command.add_argument("-j", "--json", action="store_true", help="print JSON")
        _add_setting(command, "-c", "--cache-directory", help="where to keep interpreters' answers")
    for command in (server, find, resolve):
        command.add_argument("-v", "--verbose", action="store_true", help="log each manager's work")
        command.add_argument(
            "--deadline",
            type=options.seconds,
            default=os.environ.get("PYROOST_PET_DEADLINE") or DEFAULT_DEADLINE,
            metavar="SECONDS",
            help="answer within this time (default: PYROOST_PET_DEADLINE, or 10)",
        )
    return parser


def _add_find_arguments(find: argparse.ArgumentParser) -> None:
    find.add_argument(
        "paths",
        nargs="*",
        type=options.path,
        metavar="PATH",
        help="a project, an interpreter or a pattern (default: this folder)",
    )
    find.add_argument("-l", "--list", action="store_true", help="describe each environment")
    find.add_argument(
        "-r", "--report-missing", action="store_true", help="accepted; omissions are always named"
    )
    scope = find.add_mutually_exclusive_group()
    scope.add_argument("-w", "--workspace", action="store_true", help="search only the paths")
    scope.add_argument("-k", "--kind", type=_kind, help="report only this kind")
    for tool in ("conda", "pipenv", "poetry"):
        _add_setting(find, f"--{tool}-executable", help=f"where {tool} is")
    find.add_argument(
        "--environment-directories",
        action="append",
        metavar="PATHS",
        help="folders that hold environments, with commas between (PET_ENVIRONMENT_DIRECTORIES)",
    )


def _add_setting(command: argparse.ArgumentParser, *flags: str, help: str) -> None:
    variable = "PET_" + flags[-1].removeprefix("--").replace("-", "_").upper()
    default = os.environ.get(variable)
    command.add_argument(*flags, default=default, metavar="PATH", help=f"{help} ({variable})")


def _kind(text: str) -> str:
    try:
        return kind_named(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def run_command_line(console: Console) -> int:
    parser = build_parser()
    arguments, others = parser.parse_known_args(console.line.words or ["find", "--list"])
    if arguments.command is None:
        parser.error("name a command: server, find or resolve")
    # argparse takes only one run of paths, but PET lets options stand between them.
    if arguments.command == "find" and not any(word.startswith("-") for word in others):
        arguments.paths += others
    elif others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    options.resolve_paths(arguments, console)
    if arguments.verbose:
        log_to_standard_error()

    work = partial(COMMANDS[arguments.command], arguments=arguments, console=console)
    return run_with_runtime(work, lasting=arguments.command == "server")


def main() -> NoReturn:
    exit_after(run_command_line)
