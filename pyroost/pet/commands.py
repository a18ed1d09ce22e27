"""What ``server``, ``find`` and ``resolve`` do. Like PET's, they exit 0 whatever they found."""

import os
import sys
from argparse import Namespace
from collections import Counter

import msgspec

from pyroost.actors.backends.finder.protocol import INSIDE_FINDER
from pyroost.actors.contracts.errors import PyroostError
from pyroost.actors.runtime.runtime import Runtime
from pyroost.cli.output import COMPLETE, print_json, print_lines
from pyroost.daemon.stdio import standard_streams
from pyroost.pet.errands import are_all_files
from pyroost.pet.finder import DropIn, absolute, describe_omission
from pyroost.pet.params import Configuration
from pyroost.pet.records import PetEnvironment, as_pet, further_managers, listed
from pyroost.pet.server import PetServer
from pyroost.service.method import starting_now
from pyroost.supervision.processes.interpreter import current_directory
from pyroost.tasks.editors.extensions import ENVIRONMENTS, extension_running
from pyroost.tasks.terminal import complain, literal


async def serve(runtime: Runtime, arguments: Namespace) -> int:
    # pyroost itself, running this as an external finder, needs no steering.
    plain = os.environ.get("PYROOST_PET_PLAIN") or os.environ.get(INSIDE_FINDER)
    # The other extensions choose and label by rules of their own, which steering would upset.
    steer = not plain and extension_running(sys.argv[0]) in (None, ENVIRONMENTS)
    async with standard_streams() as stream:
        await PetServer(runtime, stream, arguments.deadline, steer=steer).serve()
    return COMPLETE


async def find(runtime: Runtime, arguments: Namespace) -> int:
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
        complain(describe_omission(report))
    # An editor's default search paths rarely all exist, and it takes standard error for errors.
    for warning in found.warnings if arguments.verbose or not arguments.json else ():
        complain(warning)
    if arguments.json:
        answer = {"managers": managers, "environments": environments}
        gaps = {"complete": not found.omitted, "omitted": found.omitted}
        print_json(msgspec.to_builtins({**answer, **gaps}))
    else:
        for environment in environments if arguments.list else ():
            print_lines([*_describe(environment), ""])
        counts = Counter(each.kind for each in environments)
        print_lines([f"{kind:<20} {number}" for kind, number in sorted(counts.items())])
        print_lines([f"{'Total':<20} {len(environments)}"])
    return COMPLETE


async def resolve(runtime: Runtime, arguments: Namespace) -> int:
    drop_in, deadline = DropIn(runtime), starting_now(arguments.deadline)
    await drop_in.configure(Configuration(cache_directory=arguments.cache_directory), deadline)
    environment = None
    try:
        # The extension names no workspace here, so the path may be from any.
        environment = as_pet(await drop_in.resolve(arguments.executable, deadline, wary=True))
    except PyroostError as error:
        complain(str(error))
    if arguments.json:
        print_json(msgspec.to_builtins(environment))
    elif environment:
        print_lines(_describe(environment))
    return COMPLETE


def _describe(environment: PetEnvironment) -> list[str]:
    fields = msgspec.structs.asdict(environment) | {
        "manager": environment.manager and environment.manager.executable,
        "symlinks": ", ".join(environment.symlinks or ()),
    }
    title = f"{fields.pop('display_name') or 'Environment'} [{fields.pop('kind')}]"
    return list(map(literal, [title, *(f"  {k:<11} {v}" for k, v in fields.items() if v)]))


COMMANDS = {"server": serve, "find": find, "resolve": resolve}
