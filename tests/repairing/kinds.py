"""Each kind of environment, made by its real tool: a virtual one, from the workshop's Python.

A maker returns the prefix, and a command by which the tool itself runs ``hello`` there.
"""

from pathlib import Path

from tests.repairing.index import PINS
from tests.repairing.workshop import PYPROJECT
from tests.support.trees import link, script, write
from tests.zoo.builder import OLD_PIPENV


def fill(shop, prefix):
    shop.run("uv", "pip", "install", "--python", prefix, *PINS, "--editable", shop.project)
    return prefix, [prefix / "bin/hello"]


def add_by_hand(shop, prefix):
    """A package that the project's files do not know of."""
    shop.run("uv", "pip", "install", "--python", prefix, "plugin==1")
    return Path(prefix)


def venv(shop, *options, folder=".venv"):
    shop.run(shop.python, "-m", "venv", "--without-pip", *options, shop.project / folder)
    return fill(shop, shop.project / folder)


def venv_of_copies(shop):
    return venv(shop, "--copies", folder="venv")


def virtualenv(shop):
    shop.run("virtualenv", "--python", shop.python, shop.project / "sandbox")
    return fill(shop, shop.project / "sandbox")


def virtualenvwrapper(shop):
    wrapper = Path(shop.zoo.tool("virtualenvwrapper.sh")).resolve()
    python = f"VIRTUALENVWRAPPER_PYTHON={wrapper.with_name('python')}"
    shell = ["env", python, "bash", "-c", 'source "$0"; "$@"', wrapper]
    shop.run(*shell, "mkvirtualenv", "-a", shop.project, "--python", shop.python, "work")
    prefix, _ = fill(shop, shop.home / ".virtualenvs/work")
    return prefix, [*shell, "eval", "workon work && hello"]


def uv(shop):
    shop.run("uv", "sync", "--python", shop.python)
    return add_by_hand(shop, shop.project / ".venv"), ["uv", "run", "--no-sync", "hello"]


def uv_tool(shop):
    shop.run("uv", "tool", "install", "--python", shop.python, "hello==1", "--with", "plugin==1")
    return shop.home / ".local/share/uv/tools/hello", ["sh", "-c", "uv tool upgrade hello && hello"]


def uv_script(shop):
    text = '# /// script\n# dependencies = ["hello<2"]\n# ///\nimport hello\nhello.main()\n'
    report = write(shop.project / "report.py", text)
    prefix = shop.run("uv", "run", "--python", shop.python, report).split()[-1]
    return Path(prefix), ["uv", "run", report]


def pipx(shop):
    shop.run("pipx", "install", "--backend", "uv", "--python", shop.python, "hello==1")
    shop.run("pipx", "inject", "hello", "plugin==1")
    return shop.home / ".local/share/pipx/venvs/hello", ["sh", "-c", "pipx list >&2 && hello"]


def poetry(shop):
    source = f'[[tool.poetry.source]]\nname = "own"\nurl = "{shop.index}"\n'
    write(shop.project / "pyproject.toml", PYPROJECT + source)
    shop.run("poetry", "env", "use", shop.python)
    shop.run("poetry", "install")
    [prefix] = shop.home.glob(".cache/pypoetry/virtualenvs/app-*")
    return add_by_hand(shop, prefix), ["poetry", "run", "hello"]


def pdm(shop):
    shop.run("pdm", "venv", "create", shop.python)
    write(shop.project / "pyproject.toml", PYPROJECT.replace('"hello==1"', ""))
    shop.run("pdm", "install", "--no-self")
    prefix, _ = fill(shop, shop.project / ".venv")
    return prefix, ["pdm", "run", "hello"]


def old_pipenv(shop):
    link(shop.home / "old/pipenv", shop.zoo.tool(OLD_PIPENV))
    shop.machine.variables["PATH"] = f"{shop.home}/old:{shop.machine.variables['PATH']}"
    return pipenv(shop)


def pipenv_with_pyproject(shop):
    source = f'[[tool.pipenv.source]]\nname = "own"\nurl = "{shop.index}"\nverify_ssl = false\n'
    project = '[project]\nname = "app"\nversion = "1"\ndependencies = ["hello==1"]\n'
    write(shop.project / "pyproject.toml", project + source)
    return _installed_by_pipenv(shop)


def pipenv(shop):
    source = f'[[source]]\nname = "own"\nurl = "{shop.index}"\nverify_ssl = false\n'
    write(shop.project / "Pipfile", source + '[packages]\nhello = "==1"\n')
    return _installed_by_pipenv(shop)


def _installed_by_pipenv(shop):
    shop.run("pipenv", "install", "--python", shop.python)
    [prefix] = shop.home.glob(".local/share/virtualenvs/app-*")
    return add_by_hand(shop, prefix), ["pipenv", "run", "hello"]


def hatch(shop):
    settings = '[tool.hatch.envs.default]\ninstaller = "uv"\npython = "3.12"\n'
    write(shop.project / "pyproject.toml", PYPROJECT + settings)
    shop.run("hatch", "env", "create", PATH=f"{shop.python.parent}:{shop.machine.bin}")
    [prefix] = shop.home.glob(".local/share/hatch/env/virtual/app/*/app")
    return add_by_hand(shop, prefix), ["hatch", "run", "hello"]


def tox(shop):
    write(shop.project / "tox.ini", f"[testenv:unit]\npackage = skip\nbase_python = {shop.python}")
    shop.run("tox", "run", "--notest", "-e", "unit")
    return fill(shop, shop.project / ".tox/unit")


def nox(shop):
    text = f"import nox\n@nox.session(python={str(shop.python)!r})\ndef unit(_): ...\n"
    write(shop.project / "noxfile.py", text)
    shop.run("nox")
    [config] = shop.project.glob(".nox/*/pyvenv.cfg")
    return fill(shop, config.parent)


def pyenv_virtualenv(shop):
    """It lies inside its base, so the two are lost together."""
    theirs = Path(shop.zoo.variables["PYENV_ROOT"])
    link(shop.home / ".pyenv/plugins", theirs / "plugins")
    script(shop.machine.bin / "pyenv", f'exec {theirs}/bin/pyenv "$@"')
    shop.run("pyenv", "virtualenv", "--without-pip", "first", "work")
    prefix, _ = fill(shop, shop.home / ".pyenv/versions/first/envs/work")
    return prefix, ["env", "PYENV_VERSION=work", "pyenv", "exec", "hello"]


def conda(shop, channel, tool="conda"):
    # Behind a wrapper, so that pyroost does not find the zoo's environments through it.
    real = Path(shop.zoo.environments["conda-base"]["prefix"], "bin/conda")
    script(shop.machine.bin / "conda", f'exec {real} "$@"')
    quiet = "notify_outdated_conda: false\nnumber_channel_notices: 0\n"
    write(shop.home / ".condarc", f"channels: [{channel}]\n{quiet}")
    prefix = shop.home / ".conda/envs/science"
    shop.run(tool, "create", "--yes", "--prefix", prefix, "python", "hello=1")
    return add_by_hand(shop, prefix), [tool, "run", "--prefix", prefix, "hello"]


def micromamba(shop, channel):
    return conda(shop, channel, "micromamba")


def pixi(shop, channel):
    shop.run("pixi", "init", "--format", "pixi", "--channel", channel)
    shop.run("pixi", "add", "python", "hello=1")
    return add_by_hand(shop, shop.project / ".pixi/envs/default"), ["pixi", "run", "hello"]


CONDA = (conda, micromamba, pixi)
VIRTUAL = (
    *(venv, venv_of_copies, virtualenv, virtualenvwrapper, uv, uv_tool, uv_script),
    *(pipx, poetry, pdm, old_pipenv, pipenv_with_pyproject, hatch, tox, nox),
)
