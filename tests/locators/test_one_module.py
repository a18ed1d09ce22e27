"""A tool is one module: what its ``Locator`` says is all that the rest of pyroost knows of it."""

import importlib
import json
import pkgutil
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

import pyroost
from pyroost.locators import tools
from pyroost.locators.layouts.locator import Locator
from pyroost.locators.search.registry import LOCATORS
from tests.choosing.support import install_editable, real_venv
from tests.support.trees import venv, write

NEST = '''
"""A project with a Nestfile has its environment in ``$NEST_HOME/<its folder's name>``."""

import os

from pyroost.locators.common.project_tools import folders_in, if_made
from pyroost.locators.layouts.locator import ChoiceRules, Discovery, ProjectRules, Upkeep
from pyroost.locators.layouts.locator import Claim, Locator


def _place(project, context):
    return os.path.join(context.variable("NEST_HOME"), os.path.basename(project))


def claim(layout, context):
    return Claim("nest") if layout.parent == context.variable("NEST_HOME") else None


def prefer(project, context):
    if "Nestfile" in context.disk.listing(project):
        return if_made(_place(project, context), "nest keeps it", context, "nest up")


LOCATOR = Locator(
    manager="nest",
    kinds={"nest": "Pipenv"},
    variables=("NEST_HOME",),
    discovery=Discovery(
        find=lambda context: folders_in([context.variable("NEST_HOME")], context),
        styles=("venv",),
        claim=claim,
    ),
    projects=ProjectRules(
        root_files=("Nestfile",),
        markers=("Nestfile",),
        owned=lambda project, context: [_place(project, context)],
        named_after_project=os.path.basename,
    ),
    choice=ChoiceRules(role="project", prefer=prefer, lock_file="nest.lock"),
    upkeep=Upkeep(create="nest up"),
)
'''


def python_with_nest(folder):
    """An interpreter whose pyroost is a copy with that module, and its line in the registry."""
    copy = Path(shutil.copytree(pyroost.__path__[0], folder / "source/pyroost"))
    write(copy / "locators/tools/nest.py", NEST)
    registry = copy / "locators/search/registry.py"
    text = registry.read_text().replace("    hatch.LOCATOR,", "    hatch.LOCATOR, nest.LOCATOR,")
    write(registry, text.replace("    nox,", "    nox, nest,"))
    prefix = real_venv(folder / "runner")
    [packages] = prefix.glob("lib/*/site-packages")
    write(packages / "copy.pth", f"{copy.parent}\n{sysconfig.get_path('purelib')}\n")
    return prefix / "bin/python"


@pytest.mark.slow
def test_list_which_doctor_and_the_drop_in_follow_a_new_tool(machine):
    python, nests = python_with_nest(machine.folder), machine.folder / "nests"
    app = write(machine.workspace / "app/Nestfile").parent
    own, orphan = venv(nests / "app"), venv(nests / "gone")
    install_editable(orphan, "gone", machine.workspace / "gone")
    for name in ("nest.lock", "Pipfile", "src/main.py"):  # the lock file puts it before Pipenv
        write(app / name)
    unmade = write(app / "inner/Nestfile").parent

    def answer(*words, program="pyroost", cwd=app / "src"):
        command = [python, *machine.command(*words, "--json", program=program)]
        variables = machine.variables | {"NEST_HOME": str(nests)}
        done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, timeout=60)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    listed = {each["prefix"]: each for each in answer("list")["environments"]}
    assert (listed[str(own)]["kind"], listed[str(own)]["project"]) == ("nest", str(app))
    assert answer("which")["environment"] == listed[str(own)]
    inner = answer("which", cwd=unmade)
    assert inner["environment"] is None
    assert "run `nest up`" in inner["reason"]
    findings = [(each["code"], each["path"]) for each in answer("doctor")["findings"]]
    assert ("orphaned", str(orphan)) in findings
    reported = answer("find", program="pyroost-pet", cwd=app)["environments"]
    assert {each["prefix"]: each["kind"] for each in reported}[str(own)] == "Pipenv"


def test_every_locator_is_in_the_registry_once():
    names = (each.name for each in pkgutil.walk_packages(tools.__path__, tools.__name__ + "."))
    values = (value for name in names for value in vars(importlib.import_module(name)).values())
    assert {value for value in values if isinstance(value, Locator)} == set(LOCATORS)
    assert len(set(LOCATORS)) == len(LOCATORS)


@pytest.mark.parametrize("locator", LOCATORS, ids=lambda each: each.manager)
def test_no_locator_has_a_function_that_would_never_be_called(locator):
    assert bool(locator.choice.prefer) == bool(locator.choice.role)
    assert bool(locator.projects.owned) == bool(locator.projects.markers)
    assert bool(locator.discovery.claim) == bool(locator.discovery.styles)
    assert locator.kinds or not locator.discovery.claim
