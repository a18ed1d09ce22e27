"""Runs real tools inside the zoo, and records what each interpreter says of itself."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tests import pins
from tests.zoo.folders import fresh
from tests.zoo.network import network_settings

Record = dict[str, Any]

PROBE = """
import json, platform, sys, sysconfig
print(json.dumps({
    "prefix": sys.prefix,
    "version": platform.python_version(),
    "implementation": platform.python_implementation().lower(),
    "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
}))
"""

FORGE = ("--yes", "--override-channels", "--channel", "conda-forge")
OLD_PIPENV = "pipenv-2026"
"""The tool as it was while every project had a Pipfile, and no .venv file."""


class UnavailableError(Exception):
    """A tool is missing, or it failed."""


class Zoo:
    def __init__(self, dest: Path, recipes: Mapping[str, Callable[["Zoo"], list[Record]]]) -> None:
        self.recipes = recipes
        self.dest, self.home, self.tools = dest, dest / "home", dest / "tools"
        self.pyenv = self.home / ".pyenv"
        for folder in ("home", "projects", "state", "tools/bin", "tools/home"):
            (dest / folder).mkdir(parents=True, exist_ok=True)
        own = (".local/bin", ".pyenv/shims", ".pyenv/bin", "miniforge3/condabin")
        path = [*(self.home / p for p in own), self.tools / "bin", os.defpath]
        self.env = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join(map(str, path)),
            "PYENV_ROOT": str(self.pyenv),
            "LANG": "C.UTF-8",
        }
        # Index addresses can hold passwords, so these stay out of truth.json.
        self.build_env = self.env | network_settings() | pins.pip_variables()
        self.build_env["UV_PYTHON_DOWNLOADS"] = "never"
        self.build_env["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
        self.results: dict[str, Record] = {}

    def run(self, *args: str | Path, cwd: Path | None = None, **env: str) -> str:
        done = subprocess.run(
            args,
            cwd=cwd or self.home,
            env=self.build_env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=600,
            check=False,
        )
        if done.returncode:
            tail = (done.stdout + done.stderr).strip()[-600:]
            tail = re.sub(r"//[^/\s]+@", "//", tail)
            raise UnavailableError(f"{Path(args[0]).name} failed: {tail}")
        return done.stdout.strip()

    def tool(self, name: str) -> Path:
        """Return a tool's executable, installing it on first use."""
        link = self.tools / "bin" / name
        if link.exists():
            return link
        prefix, home = fresh(self.tools / name), str(self.tools / "home")
        target, python = prefix / "bin" / name, prefix / "bin/python"
        if name == "micromamba":
            if not (found := shutil.which(name)):
                raise UnavailableError("micromamba is not on PATH")
            target = Path(found).resolve()
        elif name == "pixi":
            mamba = self.tool("micromamba")
            self.run(mamba, "create", *FORGE, "-p", prefix, *pins.from_conda_forge(name), HOME=home)
        elif name == "uv":
            self.run(sys.executable, "-m", "venv", prefix, HOME=home)
            self.run(python, "-m", "pip", "install", name, HOME=home)
            if pins.OLDEST:
                self.run(target, "pip", "install", "-p", python, *pins.for_uv_pip(name), HOME=home)
        else:
            uv = self.tool("uv")
            self.run(uv, "venv", "-p", sys.executable, prefix, HOME=home)
            install, package = (uv, "pip", "install", "-p", python), re.split("[.-]", name)[0]
            self.run(*install, *pins.for_uv_pip(package), HOME=home)
            if name == OLD_PIPENV:
                if not pins.OLDEST:
                    self.run(*install, "pipenv==2026.14.2", HOME=home)  # it needs nothing more
                target = target.with_name(package)
        fresh(link).symlink_to(target)
        return link

    def python(self, series: str = "3.12") -> Path:
        """Return a base interpreter: pyenv's of that series, else the running one."""
        for env in self.build("pyenv").get("environments", []):
            if env["version"].startswith(series + "."):
                return Path(env["executable"])
        return Path(sys.executable).resolve()

    def project(self, name: str, files: dict[str, str] | None = None) -> Path:
        folder = fresh(self.dest / "projects" / name)
        for relative, text in (files or {"main.py": ""}).items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_text(text, encoding="utf-8")
        return folder

    def record(
        self,
        label: str,
        kind: str,
        prefix: Path | str,
        project: Path | None = None,
        python: str | None = "bin/python",
        **fields: object,
    ) -> Record:
        """Describe an environment by running its interpreter."""
        executable = str(Path(prefix, python)) if python else None
        env: Record = {"id": label, "kind": kind, "prefix": str(prefix)}
        env |= {"executable": executable, "version": None, "implementation": None}
        env |= {"name": None, "project": project and str(project), "tool": kind}
        if executable:
            env |= json.loads(self.run(executable, "-B", "-c", PROBE))
            if not Path(env["prefix"]).samefile(prefix):
                raise UnavailableError(f"{executable} runs from {env['prefix']}")
        return env | fields

    def build(self, kind: str) -> Record:
        """Build one kind, unless it is there already."""
        if kind in self.results:
            return self.results[kind]
        state, start = self.dest / "state" / f"{kind}.json", time.monotonic()
        result: Record = json.loads(state.read_text()) if state.exists() else {}
        built = result.get("environments", [])
        if not built or not all(Path(env["prefix"]).is_dir() for env in built):
            try:
                result = {"environments": self.recipes[kind](self)}
            except (UnavailableError, OSError, subprocess.TimeoutExpired) as error:
                result = {"skipped": [{"kind": kind, "reason": str(error)}]}
            state.write_text(json.dumps(result))
        outcome = result.get("skipped") or len(result["environments"])
        print(f"{kind:18} {time.monotonic() - start:5.1f}s  {outcome}", flush=True)
        self.results[kind] = result
        return result

    def write_truth(self) -> None:
        """Describe everything in the zoo, including what earlier runs built."""
        states = sorted(self.dest.glob("state/*.json"))
        results = [json.loads(state.read_text()) for state in states]
        truth: Record = {"env": self.env}
        truth["workspaces"] = sorted(map(str, self.dest.glob("projects/*")))
        for key in ("environments", "skipped"):
            truth[key] = [item for result in results for item in result.get(key, [])]
        text = json.dumps(truth, indent=2, ensure_ascii=False)
        (self.dest / "truth.json").write_text(text + "\n", encoding="utf-8")
