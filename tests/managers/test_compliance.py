"""The compliance suite passes every built-in manager, and fails each faulty one for its fault."""

import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

import pyroost
from pyroost.locators.search.registry import manager_names
from pyroost.locators.search.scans import has_places
from pyroost.testing import NotCompliant, check_manager
from tests.support.every_tool import plant_every_tool
from tests.support.machine import eventually

pytestmark = pytest.mark.slow

FAULTS = [
    ("specimens:Future", "loads", "api_version 2; this pyroost supports 1"),
    ("specimens:Missing", "loads", "Missing"),
    ("hangs_at_import:Manager", "loads", "still running"),
    ("specimens:Raises", "finishes", r"no nests today \(.*specimens\.py, line \d+\)"),
    ("specimens:Crashes", "finishes", "exited with status 7"),
    ("specimens:HoldsTheInterpreter", "finishes", "still running"),
    ("specimens:FindsNothing", "finds", "found nothing"),
    ("specimens:GivesRelativePaths", "records", "not an absolute path"),
    ("specimens:IsAsync", "records", "cannot be async"),
    ("specimens:Dawdles", "stops", "ran on"),
    ("specimens:SwallowsCancellation", "stops", "caught Cancelled"),
    ("specimens:Remembers", "repeats", "other records"),
    ("specimens:ListsDirectly", "reads", "os.listdir"),
    ("specimens:StatsDirectly", "reads", "os.stat"),
    ("specimens:ReadsVariables", "environment", "HOME"),
    ("specimens:ChangesDirectory", "environment", "os.chdir"),
    ("specimens:WritesWhenCancelled", "writes", "outside-home"),
    ("specimens:WritesThroughAProgram", "writes", "mark"),
    ("specimens:LeavesAProcessWhenCancelled", "processes", "when cancelled"),
    ("specimens:LeavesAThread", "threads", "left a thread"),
    ("specimens:Prints", "silence", "Content-Length"),
]

# Each manager is tried on the last of these platforms that has it.
BUILT_IN = {
    name: platform
    for platform in ("win32", "darwin", "linux")
    for name in manager_names(platform)
    if has_places(name, platform)
}

WITH_A_REGISTRY = {
    "windows-registry": "tests.managers.with_a_registry:Registry",
    "windows-store": "tests.managers.with_a_registry:Store",
}


@pytest.fixture(scope="module")
def every_tool(tmp_path_factory):
    return plant_every_tool(tmp_path_factory.mktemp("tools").resolve())


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_manager_is_compliant(name, every_tool):
    target = WITH_A_REGISTRY.get(name, name)
    found = check_manager(target, replace(every_tool, platform=BUILT_IN[name]), time_limit=60)
    # The tools that have no places of their own are checked as part of the walk.
    walked = {each for each in manager_names("linux") if not has_places(each, "linux")}
    assert {each.manager for each in found} >= (walked if name == "workspace" else {name})


@pytest.mark.parametrize("name", ["Good", "Tidy"])
def test_compliant_plugin_passes_and_its_records_are_returned(name, machine, nest):
    [found] = check_manager(f"specimens:{name}", pyroost.Context(home=machine.home), time_limit=60)
    assert (found.prefix, found.manager, found.kind) == (nest, "specimen", "specimen")


@pytest.mark.parametrize(("target", "rule", "said"), FAULTS)
def test_faulty_manager_breaks_its_rule_and_no_other(target, rule, said, machine, nest):
    def sleepers():
        ours = str(machine.folder / "site/specimens.py")
        return [p for p in psutil.process_iter(["cmdline"]) if ours in (p.info["cmdline"] or ())]

    # A short limit keeps a hang quick, but a busy machine may spend all of it on loading.
    for time_limit in (1, 5, 60) if said == "still running" else (60,):
        with pytest.raises(NotCompliant) as caught:
            check_manager(target, pyroost.Context(home=str(machine.home)), time_limit=time_limit)
        if rule in caught.value.broken:
            break
    caught.match(f"{rule}: .*{said}")
    assert list(caught.value.broken) == [rule]
    assert eventually(lambda: not sleepers(), 60)


def test_every_documented_rule_has_a_faulty_manager():
    page = (Path(__file__).parents[2] / "docs/reference/managers.md").read_text()
    section = page.partition("## The compliance suite")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `(\w+)`", section, re.M)) == {rule for _, rule, _ in FAULTS}


def test_a_context_with_a_relative_path_is_refused():
    with pytest.raises(ValueError, match="'fixtures' is not"):
        check_manager("specimens:Good", pyroost.Context(home="fixtures"))


def test_a_class_instead_of_its_name_is_refused():
    with pytest.raises(TypeError, match=r"package\.module:Class"):
        check_manager(object, pyroost.Context(home="/nowhere"))


DYING_AT_ONCE = """
import signal, pyroost.testing as testing
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
from pyroost.supervision.processes import fork_server
fork_server.helper_command = lambda *_: ["true"]
with testing._started(bytes(10_000_000)) as process:
    print(process.wait())
"""


def test_a_trial_that_dies_at_once_sends_no_sigpipe():
    done = subprocess.run([sys.executable, "-c", DYING_AT_ONCE], capture_output=True, check=False)
    assert (done.returncode, done.stdout) == (0, b"0\n"), done
