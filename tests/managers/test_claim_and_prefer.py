"""A plug-in's optional ``claim`` and ``prefer``, in real workers."""

import os
import time

import pytest

import pyroost
from pyroost.testing import NotCompliant, check_manager
from tests.support.processes import is_alive, pid_in
from tests.support.trees import venv, write

pytestmark = pytest.mark.slow


class Nest:
    """A Nestfile names its project's environment, and each environment holds ``nest.txt``."""

    api_version = 1
    name = "nest"

    def scan(self, context):
        nests = os.path.join(context.home, "nests")
        for name in context.disk.listing(nests):
            yield context.identify(os.path.join(nests, name))

    def claim(self, environment, context):
        name = context.disk.text(os.path.join(environment.prefix, "nest.txt"))
        return pyroost.Claim("nested", pyroost.Tool("nest"), name) if name else None

    def prefer(self, project, context):
        name = context.disk.text(os.path.join(project, "Nestfile"))
        if name is None:
            return None
        prefix = os.path.join(context.home, "nests", name)
        if not context.disk.is_folder(prefix):
            return pyroost.Preference(f"{name} has not been built: run `nest up`", None)
        return pyroost.Preference("the Nestfile names it", prefix)


class Hangs(Nest):
    def prefer(self, project, context):
        write(os.path.join(context.home, "pid"), str(os.getpid()))
        time.sleep(120)


class PrefersText(Nest):
    def prefer(self, project, context):
        return project


class PrefersRelative(Nest):
    def prefer(self, project, context):
        return pyroost.Preference("it is near", "env")


class ClaimsBadly(Nest):
    def claim(self, environment, context):
        return pyroost.Claim("nested", project="here")


def nested(prefix, name):
    return write(venv(prefix) / "nest.txt", name).parent


def roost_with(machine, plugin):
    return machine.roost([machine.workspace], managers=[f"{__name__}:{plugin.__name__}"])


async def test_a_claim_takes_only_what_no_built_in_tool_has(machine):
    app = machine.workspace
    inside, central = nested(app / "env", "in"), nested(machine.home / "nests/a", "a")
    of_tox, plain = nested(app / ".tox/py", "no"), venv(app / "plain")
    async with roost_with(machine, Nest) as roost:

        async def listed():
            report = await roost.refresh(deadline=30)
            assert report.complete
            return {r.prefix: (r.manager, r.kind, r.name, r.project) for r in report.environments}

        records = await listed()
        assert records[str(inside)] == ("nest", "nested", "in", str(app))
        assert records[str(central)] == ("nest", "nested", "a", None)
        assert (records[str(of_tox)][1], records[str(plain)][1]) == ("tox", "venv")
        (inside / "nest.txt").unlink()
        assert (await listed())[str(inside)] == ("venv", "venv", None, str(app))


async def test_which_follows_a_preference_unless_a_file_names_the_environment(machine):
    app = machine.workspace
    write(app / "Nestfile", "a")
    file = write(app / "src/main.py")
    async with roost_with(machine, Nest) as roost:
        unmade = await roost.which(file, deadline=30)
        assert (unmade.environment, unmade.complete) == (None, True)
        assert "run `nest up`" in unmade.reason
        central, _ = nested(machine.home / "nests/a", "a"), venv(app / "venv")
        selection = await roost.which(file, deadline=30)
        assert selection.environment.prefix == str(central)
        assert selection.environment in (await roost.refresh(deadline=30)).environments
        assert selection.reason == f"the Nestfile names it (in {app})"
        own = venv(app / ".venv")
        assert (await roost.which(file, deadline=30)).environment.prefix == str(own)


async def test_a_prefer_that_hangs_is_killed_and_named(machine):
    own = venv(machine.workspace / "venv")
    async with roost_with(machine, Hangs) as roost:
        for deadline in (2, 10, 40):  # a busy machine may need longer even to reach it
            selection = await roost.which(machine.workspace, deadline=deadline)
            if pid := pid_in(machine.home / "pid"):
                break
        assert (selection.environment.prefix, selection.complete) == (str(own), False)
        assert "Hangs gave no preference" in selection.reason
        assert pid and not is_alive(pid)


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        (PrefersText, "prefer must return a pyroost.Preference or None, not str"),
        (PrefersRelative, "prefer gave 'env', not an absolute path"),
        (ClaimsBadly, "it gave 'here', which is not an absolute path"),
    ],
)
async def test_a_wrong_answer_is_refused_with_its_cause(machine, plugin, cause):
    venv(machine.workspace / "venv")
    async with roost_with(machine, plugin) as roost:
        selection = await roost.which(machine.workspace, deadline=30)
    assert not selection.complete
    assert cause in selection.reason


def test_the_compliance_suite_tries_both(machine):
    nested(machine.home / "nests/a", "a")
    context = pyroost.Context(home=str(machine.home), workspaces=(str(machine.workspace),))
    assert [each.kind for each in check_manager(f"{__name__}:Nest", context)] == ["nested"]
    with pytest.raises(NotCompliant, match="prefer must return"):
        check_manager(f"{__name__}:PrefersText", context)
