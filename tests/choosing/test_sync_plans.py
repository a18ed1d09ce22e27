"""What ``sync`` would run, and what it refuses. No tool is started."""

import os

import pytest

from pyroost.features.sync.planning import plan_sync
from pyroost.locators.model.plan import Run
from tests.choosing.support import project
from tests.support.inprocess import call, context_for
from tests.support.trees import conda_environment, installation, link, script, venv, write


@pytest.fixture
def app(tmp_path):
    link(tmp_path / "bin/python", installation(tmp_path / "python"))
    return write(tmp_path / "home/app/README").parent


def planned(app, *tools, path=None, **variables):
    top = app.parent.parent
    for tool in tools:
        script(top / "bin" / tool, "exit 1")
    context = context_for(top, path=[top / "bin"], variables=variables)
    return call(plan_sync, context, str(path or app))


def commands(plan):
    assert plan.refusals == ()
    return [step.command for step in plan.steps if isinstance(step, Run)]


def refusal(plan):
    (only,) = plan.refusals
    assert plan.forced().refusals == (only,)
    return only.code


@pytest.mark.parametrize(
    ("tool", "files"),
    [
        ("uv", {"pyproject.toml": "[tool.uv]"}),
        ("poetry", {"pyproject.toml": "[tool.poetry]"}),
        ("pdm", {"pyproject.toml": "", "pdm.lock": ""}),
        ("pipenv", {"Pipfile": "", "requirements.txt": ""}),
        ("hatch", {"hatch.toml": "[envs.default]"}),
        ("pixi", {"pixi.toml": "[workspace]"}),
        ("conda", {"environment.yml": "name: science"}),
    ],
)
def test_a_missing_tool_is_named_and_no_other_stands_in(app, tool, files):
    for name, text in files.items():
        write(app / name, text)
    plan = planned(app)
    assert (refusal(plan), f"uses {tool}," in plan.refusals[0].message) == ("tool-missing", True)
    assert commands(planned(app, tool))[0][0].endswith(f"/{tool}")


def test_without_conda_its_file_gives_way_to_requirements(app):
    write(app / "environment.yml", "name: science")
    write(app / "requirements.txt")
    assert commands(planned(app))[-1][-2:] == ("--requirement", "requirements.txt")


def test_a_folder_with_nothing_to_install_is_refused(app):
    assert refusal(planned(app)) == "not-a-project"


def test_a_part_of_a_project_means_the_project(app):
    write(project(app, "[tool.uv]") / "docs/requirements.txt")
    assert planned(app, "uv", path=app / "docs").prefix == str(app / ".venv")


def test_a_borrowed_environment_is_not_installed_into(app):
    write(app / "requirements.txt")
    venv(app.parent / ".venv")
    assert planned(app, VIRTUAL_ENV=venv(app.parent / "other")).prefix == str(app / ".venv")
    assert planned(app).prefix == str(app / ".venv")
    assert planned(app).needs_consent is False


def test_the_projects_own_environment_is_kept_whatever_its_name(app):
    write(app / "requirements.txt")
    own = venv(app / "env", **{"include-system-site-packages": "false"})
    assert commands(planned(app, "uv"))[0][1:5] == (
        "pip",
        "install",
        "--python",
        f"{own}/bin/python",
    )


def test_the_version_file_chooses_the_python(app):
    write(app / "requirements.txt")
    write(app / ".python-version", "3.98")
    assert refusal(planned(app)) == "no-python"
    python = installation(app.parent / "new", "3.98.0")
    link(app.parent.parent / "bin" / python.name, python)
    assert os.path.realpath(commands(planned(app))[0][0]) == str(python)


@pytest.mark.parametrize("dependency", ['"--index-url=http://x"', '"-e ."', "3"])
def test_a_dependency_never_becomes_an_option(app, dependency):
    project(app, f"dependencies = [{dependency}]")
    assert refusal(planned(app)) == "bad-input"


def test_a_project_that_is_no_package_gets_only_its_dependencies(app):
    project(app, 'dependencies = ["six >= 1"]')
    assert commands(planned(app))[-1][-1] == "six >= 1"


@pytest.mark.parametrize(
    ("arrange", "code"),
    [
        (lambda app: venv(app / ".venv", app / "gone"), "broken"),
        (lambda app: write(app / ".venv/thesis.tex"), "not-an-environment"),
        (lambda app: write(app / ".venv", "~/anywhere"), "redirect"),
        (lambda app: write(app / ".venv", "."), "project"),
        (lambda app: write(app / ".venv", str(app.parent.parent / "python")), "system"),
    ],
)
def test_what_is_in_the_way_is_never_written_over(app, arrange, code):
    arrange(project(app, "[tool.uv]"))
    assert refusal(planned(app, "uv")) == code


def test_a_choice_that_the_tool_would_ignore_is_refused(app):
    write(project(app, "[tool.poetry]") / ".venv", str(venv(app / "picked")))
    assert refusal(planned(app, "poetry")) == "redirect"


def test_condas_base_is_never_synced(app):
    root = conda_environment(app.parent / "miniconda3")
    script(root / "bin/conda", "exit 1")
    write(root / "condabin/conda")
    write(app / "environment.yml", "name: base")
    assert refusal(planned(app)) == "system"


def test_uv_is_judged_by_this_projects_environment_wherever_the_shell_sends_it(app):
    venv(project(app, 'requires-python = ">=3.99"\n[tool.uv]') / ".venv")
    other = project(app.parent / "other", "[tool.uv]")
    plan = planned(app, "uv", UV_PROJECT=other)
    assert (plan.prefix, plan.needs_consent) == (str(app / ".venv"), True)


def installed(prefix, *packages):
    for name, version in packages:
        info = next(prefix.glob("lib/*/site-packages")) / f"{name}-{version}.dist-info"
        write(info / "METADATA", f"Name: {name}\nVersion: {version}\n")


@pytest.fixture
def own(app):
    (app / ".venv/lib/python3.12/site-packages").mkdir(parents=True)
    return venv(app / ".venv", app.parent.parent / "python/bin/python3.12", "3.12.1")


def test_uv_uninstalls_what_the_plan_names_and_nothing_else(app, own):
    write(project(app, "[tool.uv]") / "uv.lock", '[[package]]\nname = "extra"\n')
    installed(own, *((name, "1") for name in ("a", "b", "c", "d", "e", "extra")))
    plan = planned(app, "uv")
    uninstall, sync = commands(plan)
    assert plan.warnings[0].endswith(": a, b, c, d, e")
    assert (uninstall[-6:], sync[1:]) == ((str(own), *"abcde"), ("sync", "--inexact"))


@pytest.mark.parametrize(("pip", "upgrades"), [("21.2.4", True), ("21.3", False)])
def test_a_pip_that_is_too_old_for_an_editable_project_is_upgraded_first(app, own, pip, upgrades):
    project(app, "[build-system]")
    installed(own, ("pip", pip))
    assert (commands(planned(app))[0][-1] == "pip>=21.3") == upgrades


def test_so_is_the_pip_that_an_old_python_brings(app):
    write(project(app, "[build-system]") / ".python-version", "3.9.6")
    python = installation(app.parent / "old", "3.9.6")
    link(app.parent.parent / "bin" / python.name, python)
    assert [each[-1] for each in commands(planned(app))[-2:]] == ["pip>=21.3", "."]
