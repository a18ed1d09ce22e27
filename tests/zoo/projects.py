"""Recipes for the tools that keep a project's environments."""

from pathlib import Path

from tests.zoo.builder import OLD_PIPENV, Record, Zoo
from tests.zoo.folders import pyproject


def poetry(z: Zoo) -> list[Record]:
    tool, envs = z.tool("poetry"), []
    text = pyproject("My_Poetry.App", "[tool.poetry]\npackage-mode = false\n")
    central = z.project("poetry-central", {"pyproject.toml": text})
    local = z.project("poetry-in-project", {"pyproject.toml": text})
    z.run(tool, "config", "--local", "virtualenvs.in-project", "true", cwd=local)
    for label, project, series in (
        ("central-inactive", central, "3.11"),
        ("central", central, "3.12"),
        ("in-project", local, "3.12"),
    ):
        z.run(tool, "env", "use", z.python(series), cwd=project)
        z.run(tool, "install", cwd=project)
        prefix = z.run(tool, "env", "info", "--path", cwd=project)
        envs.append(z.record(f"poetry-{label}", "poetry", prefix, project))
    return list({env["prefix"]: env for env in envs}.values())


def pipenv(z: Zoo) -> list[Record]:
    tool, envs = z.tool("pipenv"), []
    z.tool(OLD_PIPENV)  # for the tests that make projects of their own
    for label in ("pipenv-central", "pipenv-in-project"):
        project = z.project(label)
        local = {"PIPENV_VENV_IN_PROJECT": "1"} if "in-project" in label else {}
        z.run(tool, "install", "--python", z.python(), cwd=project, **local)
        prefix = z.run(tool, "--venv", cwd=project, **local)
        envs.append(z.record(label, "pipenv", prefix, project))
    return envs


def uv(z: Zoo) -> list[Record]:
    bare = z.project("uv-venv")
    single = z.project("uv-project", {"pyproject.toml": pyproject("uv-project")})
    members = '[tool.uv.workspace]\nmembers = ["packages/*"]\n'
    files = {"pyproject.toml": pyproject("uv-workspace", members)}
    files["packages/member/pyproject.toml"] = pyproject("member")
    root = z.project("uv-workspace", files)
    member = root / "packages/member"
    z.run(z.tool("uv"), "venv", "-p", z.python("3.13"), cwd=bare)
    z.run(z.tool("uv"), "sync", "-p", z.python("3.12"), cwd=single)
    z.run(z.tool("uv"), "sync", "-p", z.python("3.11"), cwd=member)
    return [
        z.record(bare.name, "uv", bare / ".venv", bare),
        z.record(single.name, "uv", single / ".venv", single),
        z.record(root.name, "uv", root / ".venv", root, members=[str(member)]),
    ]


def uv_central(z: Zoo) -> list[Record]:
    """A uv preview feature: the environment is in the cache and .venv links to it."""
    project = z.project("uv-central", {"pyproject.toml": pyproject("uv-central")})
    feature = ("--preview-features", "centralized-project-envs")
    z.run(z.tool("uv"), "sync", *feature, "-p", z.python(), cwd=project)
    return [z.record("uv-central", "uv", (project / ".venv").resolve(), project)]


def pdm(z: Zoo) -> list[Record]:
    envs = []
    for label, local in (("pdm-in-project", "true"), ("pdm-central", "false")):
        text = pyproject(label, "[tool.pdm]\ndistribution = false\n")
        project = z.project(label, {"pyproject.toml": text})
        for command in (
            ("config", "--local", "venv.in_project", local),
            ("venv", "create", "--force", str(z.python())),
            ("install",),
            ("info", "--python"),
        ):
            out = z.run(z.tool("pdm"), *command, cwd=project, PDM_CHECK_UPDATE="0")
        envs.append(z.record(label, "pdm", Path(out).parents[1], project))
    return envs


def hatch(z: Zoo) -> list[Record]:
    tool, envs = z.tool("hatch"), []
    extra = "[tool.hatch.envs.default]\nskip-install = true\n[tool.hatch.envs.docs]\n"
    extra += '[tool.hatch.envs.local]\npath = ".hatch/local"\n'
    project = z.project("hatch", {"pyproject.toml": pyproject("My_Hatch.App", extra)})
    for name in ("default", "docs", "local"):
        z.run(tool, "env", "create", name, cwd=project, HATCH_PYTHON=str(z.python()))
        prefix = z.run(tool, "env", "find", name, cwd=project)
        envs.append(z.record(f"hatch-{name}", "hatch", prefix, project, name=name))
    return envs
