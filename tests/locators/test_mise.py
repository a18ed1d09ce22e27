import pytest

from pyroost.locators.tools import mise
from tests.support.inprocess import call, context_for
from tests.support.installers import preferred, saved_variously, summary
from tests.support.trees import installation, link, script, venv, write

DATA = "home/.local/share/mise"


def install(root):
    versions = root / "installs/python"
    for version in ("3.11.9", "3.12.1"):
        installation(versions / version, version)
    link(versions / "3.12", "3.12.1")
    link(root / "shims/python", script(root / "program/mise", f"echo > {root}/ran"))
    return versions


@pytest.mark.parametrize(
    ("platform", "place"),
    [("darwin", DATA), ("win32", "home/AppData/Local/mise"), ("linux", "set"), ("linux", "odd")],
)
def test_versions_are_listed_once_and_no_shim_is_run(tmp_path, platform, place):
    versions = install(tmp_path / place)
    variables = {"MISE_DATA_DIR": tmp_path / "set"}
    path = [tmp_path / "odd/shims"]
    context = context_for(tmp_path, platform=platform, path=path, variables=variables)
    expected = {str(versions / name): ("mise", name) for name in ("3.11.9", "3.12.1")}
    assert summary(context, ["mise", "system"]) == expected
    assert not (tmp_path / place / "ran").exists()


@pytest.mark.parametrize(
    ("file", "text", "chosen"),
    [
        ("mise.toml", "tools.python = '3.11'", "3.11.9"),
        (".mise.toml", "tools.python = 'latest'", "3.12.1"),
        (".config/mise/config.toml", "tools.python = ['prefix:3.11', '3.12']", "3.11.9"),
        ("mise.toml", "tools.python = {version = '3.11'}", "3.11.9"),
        (".tool-versions", "python 3.11", "3.11.9"),
        ("mise.toml", "tools.python = '3.1'", None),
    ],
)
def test_each_form_of_request_is_understood(tmp_path, file, text, chosen):
    versions = install(tmp_path / DATA)
    write(tmp_path / "app" / file, text)
    path = preferred(mise, tmp_path / "app", context_for(tmp_path))
    assert path == (chosen and str(versions / chosen))


@saved_variously
@pytest.mark.parametrize(
    ("strong", "weak"),
    [("mise.local.toml", "mise.toml"), ("mise/config.toml", ".mise/config.toml")],
)
def test_the_stronger_file_wins(tmp_path, save, strong, weak):
    versions = install(tmp_path / DATA)
    write(tmp_path / "app" / weak, "tools.python = '3.12'")
    write(tmp_path / "app" / strong, save("[tools]\npython = '3.11'\n"))
    assert preferred(mise, tmp_path / "app", context_for(tmp_path)) == str(versions / "3.11.9")


def test_an_activated_virtual_environment_comes_first(tmp_path):
    install(tmp_path / DATA)
    text = "env._.python.venv = {path = '{{ config_root }}/e', create = true}"
    app = write(tmp_path / "app/mise.toml", text).parent
    assert preferred(mise, app, context_for(tmp_path)) is None
    prefix = venv(app / "e")
    assert preferred(mise, app, context_for(tmp_path)) == str(prefix)


@pytest.mark.parametrize(
    "text", ["tools = 1\nenv = []\nsettings = 2", "tools.python = [1, {version = 2}]", "[tools"]
)
def test_a_file_of_the_wrong_shape_chooses_nothing(tmp_path, text):
    install(tmp_path / DATA)
    app = write(tmp_path / "app/mise.toml", text).parent
    assert call(mise.prefer, str(app), context_for(tmp_path)) is None


def test_the_global_file_gives_the_default_and_enables_python_version(tmp_path):
    versions = install(tmp_path / DATA)
    app = write(tmp_path / "app/.python-version", "3.12.1").parent
    context = context_for(tmp_path, path=[tmp_path / DATA / "shims"])
    assert call(mise.prefer, str(app), context) is None
    text = "tools.python = '3.11'\nsettings.idiomatic_version_file_enable_tools = ['python']"
    write(tmp_path / "home/.config/mise/config.toml", text)
    write(tmp_path / "home/.tool-versions", "python 3.12")
    assert preferred(mise, app, context) == str(versions / "3.12.1")
    assert call(mise.default, context).path == str(versions / "3.11.9")
    assert call(mise.default, context_for(tmp_path)) is None


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ exec(command='touch ran') }}", "only mise can fill in that template"),
        ("{% if true %}3.12{% endif %}", "only mise can fill in that template"),
        ("{{ config_root | upper }}", "only mise can fill in that template"),
        ("{{ vars.computed | default(value='3.12') }}", "only mise can work out vars.computed"),
        ("{{ vars.v40 }}", "only mise can work out vars.v40"),
        ("{{ vars.absent }}", "vars.absent is not set"),
        ("{{ get_env(name='PY', default='3.12') }}", "the value of env.PY is unknown"),
    ],
)
def test_a_template_that_cannot_be_filled_in_is_named(tmp_path, template, cause):
    install(tmp_path / DATA)
    doubling = "".join(f"v{n + 1} = '{{{{vars.v{n}}}}}{{{{vars.v{n}}}}}'\n" for n in range(40))
    text = (
        f'tools.python = "{template}"\n[vars]\ncomputed = "{{{{ now() }}}}"\nv0 = "x"\n{doubling}'
    )
    app = write(tmp_path / "app/mise.toml", text).parent
    choice = call(mise.prefer, str(app), context_for(tmp_path))
    assert choice.path is None
    assert choice.reason == f"could not follow {template!r} in mise.toml: {cause}"


@saved_variously
def test_a_profile_and_its_lock_file_are_read_however_they_were_saved(tmp_path, save):
    versions = install(tmp_path / DATA)
    app = write(tmp_path / "app/.miserc.toml", save("env = ['ci']\n")).parent
    write(app / "mise.ci.toml", "tools.python = '3'")
    write(app / "mise.ci.lock", save("[[tools.python]]\nversion = '3.11.9'\n"))
    choice = call(mise.prefer, str(app), context_for(tmp_path))
    assert choice.path == str(versions / "3.11.9")
    assert choice.reason == "mise.ci.toml's lock file selects mise's 3.11.9"
