"""Version requests, with the real uv as the judge of which Python each one selects."""

import copy
import json
import os
import platform
import subprocess
import sys

import pytest

from pyroost.actors.reports import UsageError
from pyroost.features.listing import python_filter
from pyroost.locators.model.record import Environment
from tests.choosing.support import chosen
from tests.support.needs import program
from tests.support.trees import link, script, series, write

ARCH = platform.machine()
OTHER_ARCH = "aarch64" if ARCH == "x86_64" else "x86_64"

# In the order of PATH. Each unusual build comes before an ordinary one.
PYTHONS = {
    "old": ("3.9.18", "python", ""),
    "pypy": ("3.10.14", "pypy", ""),
    "free313": ("3.13.1", "python", "t"),
    "alpha": ("3.15.0a2", "python", ""),
    "debug": ("3.12.1", "python", "d"),
    "new": ("3.12.1", "python", ""),
    "newer": ("3.12.7", "python", ""),
    "gil313": ("3.13.1", "python", ""),
    "free314": ("3.14.0", "python", "t"),
    "gil314": ("3.14.0", "python", ""),
}
REQUESTS = f"""
    3 3.9 3.10 3.11 3.12 3.13 3.14 3.15 312 39 3.12.1 3.12.7 3.12.2 3.15.0 v3.12 3.12.1.0 4 3.012
    3.15.0a2 3.15a2 3.15.0a1 3.15.0alpha2 3a2 3.12.post1 3.12.dev0 3.12+local 3.12.* 3.12.x
    3.13t 313t 3.13+freethreaded 3.13.1t 3.14t 3.14+gil 3.12+gil 3.12d 3.12+debug 3.12+gil+debug
    3.13td 3.13dt 3t 3.13+t 3.13T
    ==3.12 ==3.12.* ==3.12.7 ==312 >=3.12 >3.12.1 >=3.13 >=3.13t >=3.14 >=3.15 >=3.15.0a1 <3.10
    <=3.9 ~=3.12.2 ~=3.13 !=3.9.* >=3.12,<3.13 >=3.13,<3.14 >=3.14+gil >=3.99 >= >=3.12,<
    =3.12 ^3.12
    cpython cp CPython pypy pp graalpy pyodide python python3 python3.12 python312 python@3.12
    cp312 cpython3.12 cpython@3.12 cpython@312 cpython@3.13t cpython>=3.12,<3.13 cpython@>=3.13
    pypy3.10 pypy@3.10 pp310 pypy>=3.9 pypy3.12 pypy3.9-7.3.15 python@latest @3.12
    cpython@ cpython@@3.12
    any default system my-env 3.12-dev miniconda3-latest
    cpython-3.12 cpython-3.12.7 any-3.12.1 pypy-3.10 any-any cpython-any-linux 3.12-linux
    cpython-3.12.1-linux-{ARCH}-gnu cpython-3.12-linux-{ARCH} cpython-3.12-{ARCH} 3.12-gnu
    cpython-3.13.1+freethreaded-linux-{ARCH}-gnu cpython-3.12-linux-{OTHER_ARCH}-gnu
    cpython-3.12-linux-{ARCH}-musl cpython-3.12-macos cpython-3.12-windows-{ARCH}-none
    any-any-any-any-any any-any-any-any-any-any cpython-3.12-beos 3.12-cpython
    ../newer ../newer/ ../newer/bin/python3.12 ../absent TOP/gil313 TOP/pypy/bin/pypy3.10 near
""".split()


def what_uv_learns(uv, folder):
    """uv runs a program of its own in each interpreter. This is the answer of a real one."""
    spy = script(
        folder / "spy/python", f'"{os.path.realpath(sys.executable)}" "$@" | tee "$0.json"'
    )
    subprocess.run([uv, "python", "find", "--no-cache", spy], check=True, capture_output=True)
    return json.loads(spy.with_suffix(".json").read_text())


def stand_in(prefix, real_answer, version, family, abi):
    """An installation that says the same to uv, when it is run, as its files say to us."""
    name = f"{family}{series(version)}{abi}"
    write(prefix / f"include/{name}/patchlevel.h", f'#define PY_VERSION "{version}"\n')
    answer = copy.deepcopy(real_answer)
    answer["markers"] |= {
        "implementation_name": "pypy" if family == "pypy" else "cpython",
        "implementation_version": version,
        "python_full_version": version,
        "python_version": series(version),
    }
    python = prefix / "bin" / name
    answer |= {"gil_disabled": "t" in abi, "debug_enabled": "d" in abi}
    answer |= dict.fromkeys(("sys_executable", "sys_base_executable"), "ITSELF")
    answer |= dict.fromkeys(("sys_prefix", "sys_base_prefix"), str(prefix))
    script(python, f"printf %s '{json.dumps(answer)}'".replace("ITSELF", "'\"$0\"'"))
    return python


@pytest.fixture(scope="module", params=["by series", "as python3", "managed by uv"])
def machine(request, tmp_path_factory):
    """The folder, and PATH. How an unusual build is installed decides whether it counts."""
    top = tmp_path_factory.mktemp("requests").resolve()
    real_answer = what_uv_learns(program("uv"), top)
    for name, (version, family, abi) in PYTHONS.items():
        prefix = top / name
        if request.param == "managed by uv":
            variant = {"": "", "t": "+freethreaded", "d": "+debug"}[abi]
            key = f"{'pypy' if family == 'pypy' else 'cpython'}-{version}{variant}-linux-{ARCH}-gnu"
            prefix = top / "home/.local/share/uv/python" / key
            link(top / name, prefix)
        python = stand_in(prefix, real_answer, version, family, abi)
        if abi:
            link(python.with_name(family + series(version)), python.name)
        if family == "pypy":
            link(python.with_name("pypy3"), python.name)
        if request.param == "as python3" or name == "old":
            link(python.with_name("python3"), python.name)
    link(top / "app/near", top / "gil314")
    for name in ("newer", "gil313", "gil314"):  # where uv looks in a folder
        if request.param != "as python3":
            link(top / name / "bin/python", f"python{series(PYTHONS[name][0])}")
    return top, [] if request.param == "managed by uv" else [top / n / "bin" for n in PYTHONS]


def name_of(python, top):
    prefix = (top / "app" / python).parents[1].resolve()
    return {(top / name).resolve(): name for name in PYTHONS}[prefix]


def chosen_by_uv(top, path):
    variables = {"HOME": str(top / "home"), "PATH": os.pathsep.join(map(str, path))}
    command = [program("uv"), "python", "find", "--offline"]
    done = subprocess.run(command, cwd=top / "app", env=variables, capture_output=True, text=True)
    return name_of(done.stdout, top) if done.returncode == 0 else None


@pytest.mark.slow
def test_each_request_selects_what_uv_selects(machine):
    top, path = machine
    by_uv, by_us = {}, {}
    for request in REQUESTS:
        write(top / "app/.python-version", request.replace("TOP", str(top)) + "\n")
        by_uv[request] = chosen_by_uv(top, path)
        record = chosen(top / "app", top, path=path).environment
        by_us[request] = record and name_of(record.executable, top)
    differences = [f"{r}: {by_uv[r]}, not {by_us[r]}" for r in REQUESTS if by_uv[r] != by_us[r]]
    assert not differences, "; ".join(differences)
    assert set(by_uv.values()) >= {*PYTHONS, None} - {"new"}  # behind "debug" on PATH


def listed_for(text):
    records = {
        name: Environment(
            executable=f"/{name}/python{series(version)}{abi}",
            version=version,
            implementation="pypy" if family == "pypy" else "cpython",
            free_threaded="t" in abi,
        )
        for name, (version, family, abi) in PYTHONS.items()
    }
    return {name for name, record in records.items() if python_filter(text)(record)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3.13", {"free313", "gil313"}),
        ("3.13.*", {"free313", "gil313"}),
        ("3.13t", {"free313"}),
        ("3.14+gil", {"gil314"}),
        ("3.10", {"pypy"}),
        ("cp310", set()),
        (">=3.15", {"alpha"}),
        (" >= 3.12.2, < 3.13 ", {"newer"}),
    ],
)
def test_a_listing_keeps_every_build_that_the_request_describes(text, expected):
    assert listed_for(text) == expected


@pytest.mark.parametrize("text", [">=3.12,<", "newest", "/usr/bin/python3", "3." * 9999])
def test_a_listing_refuses_what_is_no_request(text):
    with pytest.raises(UsageError, match="is not a version specifier"):
        listed_for(text)
