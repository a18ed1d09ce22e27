"""A setting that can move an environment is followed, or else no environment is named."""

import os

import pytest

from tests.choosing.support import chosen, project, real_venv
from tests.support.inprocess import context_for
from tests.support.installers import run_tool
from tests.support.needs import program
from tests.support.trees import REAL_PYTHON, conda_environment, installation, venv, write


@pytest.mark.parametrize(
    ("weak", "strong", "wanted"),
    [
        ("\n- ~/a", "\n- ~/b", "b"),
        (" #!final\n- ~/a", "\n- ~/b", "a"),
        (" [~/a] #!final", "\n- ~/b", "a"),
        ("\n- '~/a'  #!top", "\n- ~/b", "a"),
        ("\n- ~/a", "\n- ~/b #!bottom", "a"),
        ("\n- ~/a\nchannels: [x] #!final", "\n- ~/b", "b"),
    ],
)
def test_markers_in_condarc_order_the_folders(tmp_path, weak, strong, wanted):
    (conda_environment(tmp_path / "home/miniforge3") / "envs").mkdir()
    for name in "ab":
        conda_environment(tmp_path / "home" / name / "science")
    write(tmp_path / "home/.conda/condarc", f"envs_dirs:{weak}\n")
    write(tmp_path / "home/.condarc", f"envs_dirs:{strong}\n")
    app = write(tmp_path / "app/environment.yml", "name: science").parent
    assert chosen(app, tmp_path).environment.prefix == str(tmp_path / "home" / wanted / "science")


@pytest.mark.parametrize(
    ("envrc", "is_followed"),
    [
        ("if has nix; then\n  use flake\nfi\nlayout python3", True),
        ("greet() {\n  echo 'if so'\n}\nlayout python3", True),
        ("if has nix; then\n  layout python3\nfi", False),
        ("has nix || layout python3", False),
        ("[ -n $CI ] && export VIRTUAL_ENV=env\nlayout python3", False),
        ("VIRTUAL_ENV=$(mktemp -d)\nlayout python3", False),
        ("direnv_layout_dir=/elsewhere\nlayout python3", False),
    ],
)
def test_a_layout_that_only_a_shell_can_place_is_not_guessed_at(tmp_path, envrc, is_followed):
    app = write(project(tmp_path / "app") / ".envrc", envrc).parent
    venv(app / ".direnv/python-3.12", installation(tmp_path / "usr"))
    selection = chosen(app, tmp_path)
    assert (selection.environment is not None) == is_followed
    assert ("could not follow" in selection.reason) != is_followed


SOURCED = {
    "layout.sh": "layout python3",
    "moved.sh": "export VIRTUAL_ENV=$PWD/own",
    "outer.sh": "source scripts/inner.sh",
    "scripts/inner.sh": ". ../lab/bin/activate",
    "scripts/.envrc": "source ../../lab/bin/activate",
    "harmless.sh": "export GREETING='source of joy'",
    "computed.sh": 'source "$(echo outer.sh)"',
    "loop.sh": "source ./loop.sh",
    ".env": "VIRTUAL_ENV=own",
    "../.envrc": "layout python3",
}


@pytest.fixture
def sourcing(tmp_path):
    """A project with those files, among environments that can really be activated."""
    app = project(tmp_path / "home/app")
    for name, text in SOURCED.items():
        write(app / name, text + "\n")
    for prefix in (app / "own", app.parent / "lab"):
        real_venv(prefix)
    return app


@pytest.mark.parametrize(
    "envrc",
    [
        "source layout.sh",
        "source_env moved.sh\nlayout python3",
        "dotenv\nlayout python3",
        '. "$PWD/outer.sh" 2>/dev/null',
        "source_env scripts",
        "source ${HOME}/lab/bin/activate\nlayout python3",
        "layout python3\nsource_env_if_exists outer.sh",
        "layout python3\n[ -f absent ] && source absent\nsource harmless.sh",
        "if [ -d own ]; then source own/bin/activate; fi",
        "if test -f own/bin/activate\nthen\nsource own/bin/activate\nfi",
        "[[ -e own ]] && . own/bin/activate",
        "source own/bin/activate\ncat >&2 <<'END'\nsource ../lab/bin/activate\nEND",
        "[ -d own ] || exit 1\nsource own/bin/activate",
        "source_up\nlayout python3",
    ],
)
def test_what_envrc_sources_is_followed_as_direnv_does(tmp_path, sourcing, envrc):
    write(sourcing / ".envrc", envrc.replace("python3", "python3 --without-pip") + "\n")
    for file in (sourcing / "layout.sh", sourcing.parent / ".envrc"):
        write(file, "layout python3 --without-pip\n")
    direnv, path = program("direnv"), [os.path.dirname(REAL_PYTHON), "/usr/bin", "/bin"]
    context = context_for(tmp_path, path=path)
    run_tool(context, direnv, "allow", sourcing)
    active = run_tool(context, direnv, "exec", sourcing, "printenv", "VIRTUAL_ENV")
    assert chosen(sourcing, tmp_path, path=path).environment.prefix == active


@pytest.mark.parametrize(
    "envrc",
    [
        "source computed.sh",
        "source loop.sh",
        "has nix && source outer.sh",
        'if [ -n "$CI" ]; then\nsource own/bin/activate\nfi',
        'if [ -d own ] && [ -n "$CI" ]; then source own/bin/activate; fi',
        "if [ -d own ]; then\n:\nelse\nsource own/bin/activate\nfi",
        'source ../lab/bin/activate\n[ -n "$CI" ] || return 0\nsource own/bin/activate',
        "source own/bin/activate\nexport VIRTUAL_ENV=$PWD/other",
        "source own/bin/activate\ndeactivate",
        "cd scripts\nsource ./inner.sh",
        "source <(cat outer.sh)",
        "source_url https://example.org/envrc sha256-0\nlayout python3",
        "layout python3\nsource $ELSEWHERE",
    ],
)
def test_what_only_a_shell_can_source_is_not_guessed_at(tmp_path, sourcing, envrc):
    write(sourcing / ".envrc", envrc)
    selection = chosen(sourcing, tmp_path)
    assert selection.environment is None and "direnv exec" in selection.reason


@pytest.mark.parametrize(
    "script", ["outer.sh", "computed.sh", "{{ exec(command='echo outer.sh') }}"]
)
def test_an_activation_that_mise_reaches_through_another_file_ends_the_search(
    tmp_path, sourcing, script
):
    write(sourcing / "mise.toml", f'env._.source = "{script}"')
    path = [os.path.dirname(mise := program("mise")), "/usr/bin", "/bin"]
    command = ["env", "MISE_OFFLINE=1", f"MISE_TRUSTED_CONFIG_PATHS={sourcing}", mise, "exec", "--"]
    context = context_for(tmp_path, path=path)
    active = run_tool(context, *command, "printenv", "VIRTUAL_ENV", cwd=sourcing)
    assert active == str(sourcing.parent / "lab")
    selection = chosen(sourcing, tmp_path, path=path)
    assert selection.environment is None and "mise exec" in selection.reason
    write(sourcing / "mise.toml", 'env._.source = "harmless.sh"')
    assert chosen(sourcing, tmp_path, path=path).environment.prefix == str(sourcing / "own")


def test_run_refuses_and_names_the_tool_that_can_tell(machine):
    write(machine.workspace / ".envrc", "layout python3")
    write(machine.home / ".direnvrc", "direnv_layout_dir() { echo /elsewhere; }")
    venv(machine.workspace / ".direnv/python-3.12", installation(machine.folder / "usr"))
    done = machine.run("run", "--", "/bin/true", cwd=machine.workspace)
    assert (done.returncode, "direnv exec" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("override", "wanted"),
    [
        ("platform.linux.path = 'moved'", "moved"),
        ("platform.windows.path = 'moved'", "usual"),
        ("env.WORK.set-path = 'moved'", "moved"),
        ("env.UNSET.path = 'moved'", "usual"),
        ("env.WORK.path = {value = 'moved', if = ['1']}", None),
    ],
)
def test_hatchs_overrides_are_followed_or_end_the_search(tmp_path, override, wanted):
    app = project(tmp_path / "app")
    write(app / "hatch.toml", f"[envs.default]\npath = 'usual'\noverrides.{override}")
    for name in ("usual", "moved"):
        venv(app / name)
    record = chosen(app, tmp_path, variables={"WORK": "1"}, has_all_variables=True).environment
    assert (record and record.prefix) == (wanted and str(app / wanted))


@pytest.mark.parametrize(
    ("setting", "text", "is_followed"),
    [
        ("file", "OTHER=1", True),
        ("file", "NAME=elsewhere", False),
        ("source", "export NAME=$(hostname)", False),
        ("source", "source $ELSEWHERE", False),
    ],
)
def test_a_variable_that_mise_loads_is_not_taken_for_unset(tmp_path, setting, text, is_followed):
    installation(tmp_path / "home/.local/share/mise/installs/python/3.12.1")
    app = write(project(tmp_path / "app") / "loaded", text).parent
    template = "{{ env.NAME | default(value='usual') }}"
    write(app / "mise.toml", f'[env]\n_.{setting} = "loaded"\n_.python.venv = "{template}"')
    venv(app / "usual")
    selection = chosen(app, tmp_path, has_all_variables=True)
    assert (selection.environment is not None) == is_followed
    assert ("could not follow" in selection.reason) != is_followed


def test_a_script_by_which_mise_activates_an_environment_ends_the_search(tmp_path):
    installation(tmp_path / "home/.local/share/mise/installs/python/3.12.1")
    app = write(project(tmp_path / "app") / "setup.sh", ". ~/lab/bin/activate").parent
    write(app / "mise.toml", "env._.source = 'setup.sh'\ntools.python = '3.12'")
    selection = chosen(app, tmp_path)
    assert selection.environment is None and "mise exec" in selection.reason
