"""What ``sync`` would run, and what it refuses. No tool is started."""

import os

import pytest

from pyroost.features.sync.planning import Options, plan_sync
from pyroost.features.sync.wanted import FILE, Choices
from pyroost.locators.model.plan import Replace, Run, Write
from tests.choosing.support import project
from tests.support.inprocess import call, context_for
from tests.support.trees import conda_environment, installation, link, script, venv, write


@pytest.fixture
def app(tmp_path):
    link(tmp_path / "bin/python", installation(tmp_path / "python"))
    return write(tmp_path / "home/app/README").parent


def planned(app, *tools, path=None, options=None, **variables):
    top = app.parent.parent
    for tool in tools:
        script(top / "bin" / tool, "exit 1")
    context = context_for(top, path=[top / "bin"], variables=variables)
    return call(plan_sync, context, str(path or app), options)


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
    write(app / "requirements.txt", "six\n")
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
    assert commands(planned(app))[-1][-1] == "six>=1"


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


@pytest.mark.parametrize("tool", ["uv", "pixi"])
def test_a_large_lock_file_still_tells_what_would_be_uninstalled(app, own, tool):
    lock = '[[package]]\nname = "kept"\n'
    if tool == "pixi":
        write(app / "pixi.toml", "[workspace]")
        own, lock = conda_environment(app / ".pixi/envs/default", "3.12.1"), "  name: kept\n"
        (own / "lib/python3.12/site-packages").mkdir(parents=True, exist_ok=True)
    else:
        project(app, "[tool.uv]")
    write(app / f"{tool}.lock", lock + "#" * (5 << 20))
    installed(own, ("kept", "1"), ("stray", "1"))
    [warning] = [each for each in planned(app, tool).warnings if "it uninstalls" in each]
    assert "stray" in warning and "kept" not in warning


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


def asking(**choices):
    return Options(choices=Choices(**choices))


def written(plan):
    return {os.path.basename(s.path): s.text for s in plan.steps if isinstance(s, Write)}


OFFERS = """
optional-dependencies = {test = ["a"], gpu = ["b"]}
[dependency-groups]
dev = ["c"]
docs = ["d"]
"""
POETRY = OFFERS + "[tool.poetry.group.docs]\noptional = true"
DOCS, NO_DEV = asking(groups=("Docs",)), asking(no_dev=True)


@pytest.mark.parametrize(
    ("tool", "tables", "options", "ending"),
    [
        ("uv", OFFERS + "[tool.uv]", DOCS, "sync --group=docs --extra=test"),
        ("uv", OFFERS + "[tool.uv]", NO_DEV, "sync --no-default-groups"),
        ("uv", "[tool.uv]", Options(arguments=("--offline",)), "sync --offline"),
        ("poetry", POETRY, DOCS, "--no-interaction --with=docs --extras=test"),
        ("poetry", POETRY, NO_DEV, "--no-interaction --only=main"),
        ("pdm", OFFERS + "[tool.pdm]", None, "install --group=dev --group=docs --group=test"),
        ("pdm", OFFERS + "[tool.pdm]", NO_DEV, "install --prod"),
        ("pipenv", OFFERS + "[tool.pipenv]", DOCS, "packages,dev-packages,docs --extras=test"),
        ("pipenv", OFFERS + "[tool.pipenv]", NO_DEV, "pipenv install"),
        ("hatch", OFFERS + "[tool.hatch.envs.t]\nfeatures = ['gpu']", asking(all=True), "c d b a"),
        (
            "pixi",
            "[tool.pixi.workspace]\n[tool.pixi.tasks]\npostinstall = 'x'",
            None,
            "postinstall",
        ),
        ("git", OFFERS + "[build-system]", DOCS, "--editable .[test] c d"),
        ("git", OFFERS, asking(no_dev=True, extras=("gpu",)), "-check b"),
    ],
)
def test_each_tool_is_told_what_is_wanted(app, tool, tables, options, ending):
    project(app, tables)
    assert " ".join(commands(planned(app, tool, options=options))[-1]).endswith(ending)


def test_one_line_names_the_tool_and_what_is_left_out(app):
    project(app, OFFERS)
    assert (
        planned(app).why == "the project uses pip; this leaves out the group docs and the extra gpu"
    )


def test_a_group_that_the_project_lacks_is_refused(app):
    project(app, OFFERS)
    [only] = planned(app, options=asking(groups=("dcos",))).refusals
    assert only.message == "the project has no group 'dcos': it has dev, docs"


def test_a_workspace_is_synced_with_its_members(app):
    project(project(app, "[tool.uv.workspace]\nmembers = ['lib']") / "lib", OFFERS)
    assert commands(planned(app, "uv"))[0][2:] == ("--all-packages", "--extra=test")


def test_what_was_asked_for_is_stored_once_and_then_kept(app, own):
    project(app, OFFERS + "[tool.uv]")
    write(own / FILE, written(planned(app, "uv", options=DOCS))[FILE])
    later = planned(app, "uv")
    assert ("--group=docs" in commands(later)[0], written(later)) == (True, {})


def test_settings_alone_are_nothing_to_install(app):
    write(app / "pyproject.toml", "[tool.pytest.ini_options]")
    assert refusal(planned(app)) == "not-a-project"


@pytest.mark.parametrize("line", ["six==1 --hash=sha256:0", "App==1"])
def test_a_file_that_would_rule_out_the_editable_project_is_installed_first(app, line):
    write(project(app, "[build-system]") / "requirements.txt", line)
    assert [each[-1] for each in commands(planned(app))[-2:]] == ["requirements.txt", "."]


@pytest.mark.parametrize(
    ("tables", "lock"),
    [("", "conda-lock.yml"), ("", "pylock.gpu.toml"), ("[tool.uv]", "pylock.toml")],
)
def test_a_lock_file_that_would_not_be_followed_is_refused(app, tables, lock):
    write(project(app, f"dependencies = ['six']\n{tables}") / lock)
    plan = planned(app, "uv")
    assert ([each.code for each in plan.refusals], plan.forced().refusals) == (
        ["lock-not-followed"],
        (),
    )


def test_locked_creates_no_lock_file(app):
    project(app, "[tool.poetry]")
    assert refusal(planned(app, "poetry", options=Options(locked=True))) == "no-lock"


@pytest.mark.parametrize(
    "package",
    ["version = '1'", "version = '1\t--pre'\nsdist = {url = 'x', hashes = {sha256 = '0'}}"],
)
def test_a_locked_package_that_cannot_be_checked_is_refused(app, package):
    write(app / "pylock.toml", f"lock-version = '1.0'\n[[packages]]\nname = 'a'\n{package}")
    assert refusal(planned(app)) == "lock-not-followed"


def test_another_python_replaces_the_environment_only_with_consent(app, own):
    write(app / "requirements.txt")
    python = installation(app.parent / "new", "3.98.0")
    link(app.parent.parent / "bin" / python.name, python)
    assert not planned(app, options=Options(python="3.12")).needs_consent
    plan = planned(app, options=Options(python="3.98"))
    assert (plan.needs_consent, plan.steps[0]) == (True, Replace(str(own)))
    assert os.path.realpath(commands(plan)[0][0]) == str(python)


def test_a_missing_python_comes_with_the_command_that_gets_it(app):
    write(app / "requirements.txt")
    write(app / ".python-version", "3.98")
    assert "`uv python install 3.98`" in planned(app, "uv").refusals[0].message


def test_mise_decides_the_place_and_the_python(app):
    write(app / "requirements.txt")
    write(
        app / "mise.toml", "tools.python = '3.98'\nenv._.python.venv = {path = 'v', create = true}"
    )
    assert "`mise install`" in planned(app, "mise").refusals[0].message
    python = installation(app.parent / ".local/share/mise/installs/python/3.98.0", "3.98.0")
    made = commands(planned(app, "mise"))[0]
    assert (os.path.realpath(made[0]), made[-1]) == (str(python), str(app / "v"))


@pytest.mark.parametrize(("text", "name"), [("", "3.12.1"), ("python_version_tuple", "3.12")])
def test_direnv_decides_the_place_as_its_release_does(app, text, name):
    write(app / "requirements.txt")
    write(app / ".envrc", "layout python")
    script(app.parent.parent / "bin/direnv", f"# {text}")
    plan = planned(app)
    assert (plan.prefix, written(plan)) == (
        str(app / f".direnv/python-{name}"),
        {".gitignore": "*\n"},
    )


def test_a_micromamba_with_no_root_yet_gets_the_environment_in_its_root(app):
    write(app / "environment.yml", "name: churn")
    root = app.parent / "mm"
    assert planned(app, "micromamba", MAMBA_ROOT_PREFIX=root).prefix == str(root / "envs/churn")
    write(app / "environment.yml", "name: base")
    assert refusal(planned(app, "micromamba", MAMBA_ROOT_PREFIX=root)) == "system"


def test_poetry_1_builds_on_its_own_python_and_keeps_installed_extras(app):
    tool = app.parent / "poetry"
    venv(tool, installation(app.parent / "old", "3.9.6"), "3.9.6")
    write(tool / "lib/python3.9/site-packages/poetry-1.8.5.dist-info/METADATA")
    program = write(tool / "bin/poetry", f"#!{tool}/bin/python\n")
    link(app.parent.parent / "bin/poetry", program)
    project(app, "[tool.poetry.extras]\nyaml = ['PyYAML']\ntoml = ['tomli']")
    assert planned(app).prefix.endswith("-py3.9")
    assert "non-package-mode-" in planned(app).prefix, "it does not read the name in [project]"
    (app / ".venv/lib/python3.12/site-packages").mkdir(parents=True)
    installed(
        venv(app / ".venv", app.parent.parent / "python/bin/python3.12", "3.12.1"), ("pyyaml", "1")
    )
    assert commands(planned(app))[0][-2:] == ("--no-interaction", "--extras=yaml")
