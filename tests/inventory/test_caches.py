"""The tools' caches: their sizes, and ``clean --caches`` with the real tools."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from pyroost.actors.caller import starting_now
from pyroost.features.caches import plan_pruning
from pyroost.features.inventory import take_inventory
from pyroost.features.listing import ListParams
from tests.inventory.support import LIBRARY, dist_info
from tests.scripts.support import wheel
from tests.support.machine import SCRIPTS
from tests.support.trees import conda_environment, link, script, venv, write

MIB = 1 << 20


def archive(machine, name, mebibytes=1):
    """A wheel as uv unpacks it in its cache."""
    folder = machine.home / ".cache/uv/archive-v0" / f"id-of-{name}"
    dist_info(folder, name, "1")
    write(folder / f"{name}.bin", os.urandom(mebibytes * MIB))
    return folder


def install(folder, prefix, make_link=os.link):
    for file in filter(os.path.isfile, folder.rglob("*")):
        place = prefix / LIBRARY / file.relative_to(folder)
        place.parent.mkdir(parents=True, exist_ok=True)
        make_link(file, place)


async def plans_of(machine, *tools, force=True, **variables):
    for tool in tools:
        script(machine.bin / tool, "exit 1")
    async with machine.roost([machine.workspace], variables=variables) as roost:
        plans, _ = await plan_pruning(roost._caller, starting_now(30), None, force=force)
    return plans


def commands(plan):
    return [" ".join(step.command[1:]) for step in plan.steps]


@pytest.mark.slow
async def test_the_listing_ranks_by_what_is_freed_and_counts_what_nothing_uses(machine):
    install(archive(machine, "shared", 4), venv(machine.workspace / "large/.venv"))
    install(archive(machine, "linked", 2), venv(machine.workspace / "thin/.venv"), os.symlink)
    write(venv(machine.workspace / "small/.venv") / "own.bin", os.urandom(2 * MIB))
    write(venv(machine.home / ".cache/uv/environments-v2/tool-01") / "x", os.urandom(MIB))
    archive(machine, "idle", 3)
    async with machine.roost([machine.workspace]) as roost:
        report = await take_inventory(roost._caller, ListParams(), starting_now(30), order="size")
        venvs = await take_inventory(roost._caller, ListParams(kinds=("venv",)), starting_now(30))
    sizes = [(r.bytes // MIB, r.exclusive_bytes // MIB) for r in machine.own(report.environments)]
    assert sizes[:2] == [(2, 2), (1, 1)] and (4, 0) in sizes[2:]
    (cache,) = report.caches
    assert (cache.tool, cache.bytes // MIB, cache.unused_bytes // MIB) == ("uv", 9, 3)
    assert report.complete and venvs.caches is None


@pytest.mark.slow
async def test_uv_is_told_of_unused_packages_and_prunes_only_if_nothing_lives_there(machine):
    install(archive(machine, "used"), venv(machine.workspace / ".venv"))
    archive(machine, "idle", 2)
    (plan,) = await plans_of(machine, "uv")
    assert (commands(plan), plan.bytes // MIB) == (["cache clean idle", "cache prune"], 2)
    venv(machine.home / ".cache/uv/environments-v2/shop-cp3.12-01")
    (later,) = await plans_of(machine)
    assert commands(later) == ["cache clean idle"]
    async with machine.roost() as roost:  # as if it had been made while the user read the plan
        assert (await roost.apply(plan)).code == "stale"


@pytest.mark.parametrize("doubt", ["link", "base", "setting", "search"])
@pytest.mark.slow
async def test_conda_keeps_its_packages_if_an_environment_may_link_to_them(machine, doubt):
    root = conda_environment(machine.home / "miniforge3")
    pkgs = write(root / "pkgs/urls.txt").parent
    library = write(pkgs / "zlib-1-0/libz.so", "z")
    write(library.parent / "info/index.json", "{}")
    (plan,) = await plans_of(machine, "conda", force=False)
    assert commands(plan) == ["clean --yes --tarballs"] and "--force" in plan.warnings[0]
    (plan,) = await plans_of(machine)
    assert commands(plan) == ["clean --yes --tarballs --packages"]
    if doubt == "link":  # in no workspace, and by another spelling
        conda_environment(machine.home / "far/env")
        alias = link(machine.folder / "alias", pkgs)
        link(machine.home / "far/env/lib/libz.so", alias / library.relative_to(pkgs))
    elif doubt == "base":
        link(root / "lib/libz.so", library)
    elif doubt == "setting":
        write(machine.home / ".condarc", "allow_softlinks: true\n")
    else:
        write(machine.home / ".local/state/pyroost/trash-v1/torn.json", "{")
    (plan,) = await plans_of(machine)
    assert commands(plan) == ["clean --yes --tarballs"]
    assert "its packages stay" in plan.warnings[0]


@pytest.mark.slow
@pytest.mark.mount
async def test_packages_stay_if_the_search_was_incomplete(machine, dead_mount):
    archive(machine, "idle")
    script(machine.bin / "uv", "exit 1")
    with dead_mount() as folder:
        async with machine.roost([folder]) as roost:
            (plan,), report = await plan_pruning(roost._caller, starting_now(1), 30)
    assert not report.complete
    assert [(each.code, each.forceable) for each in plan.refusals] == [("incomplete", False)]


@pytest.mark.slow
def test_the_real_uv_breaks_nothing_that_links_to_its_cache_or_lives_there(machine):
    link(machine.bin / "uv", SCRIPTS / "uv")
    wheels, cache = machine.folder / "wheels", machine.home / ".cache/uv"
    machine.variables |= {"UV_FIND_LINKS": str(wheels), "UV_OFFLINE": "1"}
    machine.variables["UV_PYTHON"] = os.path.realpath(sys.executable)

    def run(*command):
        subprocess.run(command, env=machine.variables, cwd=machine.home, check=True)

    def prune(*options):
        done = machine.run("clean", "--caches", "-y", "--json", *options)
        (change,) = json.loads(done.stdout)["changes"]
        return change, sorted(path.stem for path in cache.glob("archive-v0/*/*.py"))

    for name, mode in (("hard", "hardlink"), ("soft", "symlink"), ("idle", "copy")):
        wheel(wheels, name)
        run("uv", "venv", name)
        run("uv", "pip", "install", "-p", f"./{name}", "--link-mode", mode, name)
    write(machine.home / "tool.py", '# /// script\n# dependencies = ["hard"]\n# ///\n')
    run("uv", "run", "tool.py")
    (scripts,) = cache.glob("environments-v2/tool-*")

    assert machine.run("rm", "./soft", "-y").returncode == 0
    change, left = prune("--force")
    assert (change["code"], left) == ("linked", ["hard", "idle", "soft"])
    assert machine.run("undo", "-y").returncode == 0
    run(machine.home / "soft/bin/python", "-c", "import soft")

    assert machine.run("rm", "./soft", "-y", "--now").returncode == 0
    run("uv", "venv", far := machine.folder / "far")
    run("uv", "pip", "install", "-p", far, "--link-mode", "symlink", "soft")
    change, left = prune()
    assert change["status"] == "refused" and "--caches --force" in change["reason"]
    run(far / "bin/python", "-c", "import soft")

    unasked = machine.run("clean", "--caches", "--force")
    assert unasked.returncode == 2 and "This has no undo" in unasked.stdout
    change, left = prune("--force")
    assert (change["status"], left) == ("done", ["hard"]) and change["bytes"] > 0
    run(scripts / "bin/python", "-c", "import hard")
    run(machine.home / "idle/bin/python", "-c", "import idle")


def estimated_and_freed(machine, *options):
    """In whole mebibytes."""
    runs = (machine.run("clean", "--caches", "--json", *options, o) for o in ("--dry-run", "-y"))
    return [round(sum(c["bytes"] for c in json.loads(r.stdout)["changes"]) / MIB) for r in runs]


@pytest.mark.slow
def test_the_estimate_is_what_the_real_uv_frees(machine):
    link(machine.bin / "uv", SCRIPTS / "uv")
    command = (SCRIPTS / "uv", "venv", "-p", os.path.realpath(sys.executable))
    subprocess.run(command, env=machine.variables, cwd=machine.home, check=True)
    archive(machine, "idle")
    (bucket,) = machine.home.glob(".cache/uv/interpreter-v*")
    write(bucket / "left-alone", os.urandom(2 * MIB))
    assert estimated_and_freed(machine, "--force") == [1, 1]


@pytest.mark.slow
@pytest.mark.zoo
@pytest.mark.parametrize(("tool", "freed"), [("micromamba", 2 + 4 + 8), ("conda", 4)])
def test_the_estimate_is_what_the_real_conda_or_micromamba_frees(machine, zoo, tool, freed):
    theirs = Path(zoo.environments["conda-base"]["prefix"], "bin/conda")
    script(machine.bin / tool, f'exec {theirs if tool == "conda" else zoo.tool(tool)} "$@"')
    root = conda_environment(machine.home / "miniforge3")
    pkgs = write(root / "pkgs/urls.txt").parent
    named, far = conda_environment(root / "envs/a"), conda_environment(machine.workspace / "far")
    nested = "https/host/channel/noarch/nested-1-0"
    users = {"named-1-0": named, "far-1-0": far, "idle-1-0": None, nested: None}
    for power, (name, user) in enumerate(users.items()):
        write(pkgs / name / "info/index.json", "{}")
        write(pkgs / name / "info/unshared", os.urandom(2**power * MIB))
        if user:
            os.link(write(pkgs / name / "shared", "x"), user / "shared")
            write(user / f"conda-meta/{name}.json", "{}")
    assert estimated_and_freed(machine) == [0, 0]
    assert estimated_and_freed(machine, "--force") == [freed, freed]


@pytest.mark.slow
@pytest.mark.zoo
def test_each_other_tool_deletes_its_downloads_and_no_environment(machine, zoo):
    for name in ("micromamba", "pdm", "pixi", "poetry"):
        link(machine.bin / name, zoo.tool(name))
    link(machine.bin / "pip", SCRIPTS / "pip")
    downloads = [
        *(".cache/pip/http-v2/a/b", ".cache/pipenv/http-v2/a/b", ".cache/pdm/http/a"),
        *(".cache/pypoetry/cache/repositories/PyPI/a", ".cache/rattler/cache/pkgs/z-1-0/a"),
        ".conda/pkgs/z-1-0.conda",
    ]
    kept = [
        *(".cache/pypoetry/virtualenvs/a/b", ".cache/pdm/packages/a/b", ".cache/pipenv/mine"),
        *(".cache/rattler/cache/envs/a/b", ".cache/rattler/cache/cached-envs-v0/a/b"),
        ".conda/pkgs/urls.txt",
    ]
    for path in (*downloads, *kept):
        write(machine.home / path, "something")
    done = machine.run("clean", "--caches", "--yes")
    assert done.returncode == 0, done.stdout
    assert [path for path in (*downloads, *kept) if (machine.home / path).exists()] == kept


@pytest.mark.slow
@pytest.mark.parametrize("words", [(), ("--caches", "--orphaned")])
def test_clean_needs_to_be_told_one_thing(machine, words):
    done = machine.run("clean", *words)
    assert (done.returncode, "--caches" in done.stderr) == (2, True)
