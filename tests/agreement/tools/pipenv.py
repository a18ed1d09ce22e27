"""`pipenv run`. See `utils/venv_locator.py`, `utils/environment.py` and `environments.py`."""

import re
from dataclasses import replace

from tests.agreement.judge import Tool
from tests.agreement.layout import HOME


def draw(s):
    s.pythons_on_path()
    root = s.project
    setting = s.pick(*[""] * 6, "true", "false")
    text = "[packages]\n" + (f"[pipenv]\nvenv_in_project = {setting}\n" if setting else "")
    pipfile = s.file(f"{root}/Pipfile", text, essential=True)
    if s.chance(0.5):
        s.file(f"{root}/Pipfile.lock", "{}")
    if s.chance(0.2):
        s.file(f"{root}/pyproject.toml", s.pyproject())
    if s.chance(0.05):
        pipfile = s.file("@/srv/other/Pipfile", "[packages]\n")
        s.variable("PIPENV_PIPFILE", pipfile)
    _environments_and_settings(s, pipfile)


def draw_2027(s):
    """No Pipfile: the manifest is `pyproject.toml`, and a `.venv` file names a central one."""
    s.pythons_on_path()
    root = s.project
    setting = s.pick(*[""] * 6, "true", "false")
    is_locked = s.chance(0.6)
    text = s.pyproject(requirement=">=3.8") + "dependencies = []\n"
    if setting or not is_locked or s.chance(0.7):
        text += "[tool.pipenv]\n" + (f"venv_in_project = {setting}\n" if setting else "")
    manifest = s.file(f"{root}/pyproject.toml", text, essential=True)
    if is_locked:
        lock = 'lock-version = "1.0"\ncreated-by = "pipenv"\npackages = []\n'
        s.file(f"{root}/pylock.toml", lock, essential=True)
    if s.chance(0.4):
        made_for = s.pick(root, root, "@/srv/before-the-move")
        prefix = s.venv(f"{s.xdg('DATA')}/virtualenvs/app-<sha256 {made_for}/pyproject.toml>")
        s.file(f"{prefix}/.project", made_for)
        s.file(f"{prefix}/.pipenv-redirect")
        s.file(f"{root}/.venv", prefix + "\n")
    _environments_and_settings(s, manifest)


def _environments_and_settings(s, manifest):
    root, settings = s.project, {}
    central = _central_folder(s, settings)
    folder = manifest.split("/")[-2]
    name = re.sub(r"[ \[\]]", "_", folder)[:42] + f"-<sha256 {manifest}>"
    if s.chance(0.8):
        s.file(s.venv(f"{central}/{name}") + "/.project", manifest.rpartition("/")[0])
    if s.chance(0.1):
        settings["PIPENV_CUSTOM_VENV_NAME"] = "custom"
        s.venv(f"{central}/custom")
    elif s.chance(0.06):
        base = s.pick(*s.pythons)
        settings["PIPENV_PYTHON"] = f"{base}/bin/python3"
        s.venv(f"{central}/{name}-python3", version=s.pythons[base])
    if s.chance(0.12):
        line, target = s.pick(
            ("named", f"{central}/named"), ("./named", f"{central}/named"), ("env/", f"{root}/env")
        )
        s.venv(target)
        s.file(f"{root}/.venv", s.pick(line, line + "\n", line, ""))
    elif s.chance(0.5):
        s.dot_venv(root, "virtualenv")
    if s.chance(0.35):
        name = s.pick(*["PIPENV_VENV_IN_PROJECT"] * 4, "PIPENV_NO_VENV_IN_PROJECT")
        settings[name] = s.pick("1", "1", "true", "On", "0", "no", "enabled", "")
    if s.chance(0.25):
        s.active_environment()
        if s.chance(0.4):
            settings[s.pick("PIPENV_IGNORE_VIRTUALENVS", "PIPENV_ACTIVE")] = s.pick("1", "1", "0")
    _set_or_save(s, settings)
    s.wander()
    if s.chance(0.04):
        s.variable(*s.pick(("PIPENV_MAX_DEPTH", "1"), ("PIPENV_NO_INHERIT", "1")))
    if s.chance(0.04):
        s.variable("PIPENV_PYTHON", s.request())
    if s.chance(0.03):
        s.variable("PIPENV_SYSTEM", s.pick("1", "1", "0"))


def _central_folder(s, settings):
    if s.chance(0.7):
        return f"{s.xdg('DATA')}/virtualenvs"
    settings["WORKON_HOME"], folder = s.pick(
        ("@/envs/central", "@/envs/central"),
        ("~/.virtualenvs", f"{HOME}/.virtualenvs"),
        ("${HOME}/work", f"{HOME}/work"),
        (".envs", f"{s.project}/.envs"),
    )
    return folder


def _set_or_save(s, settings):
    """Each goes in a variable, or in the `.env` file that Pipenv loads before it chooses."""
    lines = ["APP_MODE=debug"] if s.chance(0.1) else []
    for name, value in settings.items():
        # This version crashes on a `$` in WORKON_HOME, unless loading the file has expanded it.
        if s.chance(0.6) and "$" not in value:
            s.variable(name, value)
        else:
            form = s.pick("{}={}", "{}={}", 'export {}="{}"', "{} = '{}' # set for this project")
            lines.append(form.format(name, value))
    if lines:
        path = f"{s.project}/.env"
        if s.chance(0.15):
            path = "@/etc/app.env"
            s.variable("PIPENV_DOTENV_LOCATION", path)
        s.file(path, "\n".join(lines) + "\n")
        if s.chance(0.12):
            s.variable("PIPENV_DONT_LOAD_ENV", s.pick("1", "1", "0"))


TOOL = Tool(
    "pipenv",
    draw,
    layouts=140,
    command=("run",),
    variables={"PIPENV_NOSPIN": "1"},
    preload=("pipenv", "pipenv.project", "pipenv.routines.shell"),
)
TOOL_2027 = replace(TOOL, name="pipenv-2027", draw=draw_2027, layouts=100)
