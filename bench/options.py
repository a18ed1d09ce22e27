"""The command line of ``python -m bench``."""

import argparse
import math
import os
import shutil
from collections.abc import Collection
from pathlib import Path

from bench.results import DIRENV, KILLPY, MISE, PET

PEERS = {
    PET: "pet",
    "uv": "uv",
    "findpython": "findpython",
    KILLPY: "killpy",
    DIRENV: "direnv",
    MISE: "mise",
}


def parse(rows: Collection[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Measure pyroost beside its peers. Exits 1 if any answer was wrong.",
        epilog=f"rows: {', '.join(rows)}",
    )
    add = parser.add_argument
    for name, option in PEERS.items():
        add(f"--{option}", type=_program, metavar="PATH", help=f"{name}'s executable")
    add("--osv-scanner", type=_program, metavar="PATH", help="the judge of the audit's rows")
    add("--advisories", type=_folder, metavar="ZIP", help="OSV's records for PyPI, for those rows")
    zoo = os.environ.get("PYROOST_ZOO") or None
    add("--zoo", type=_zoo, default=zoo, metavar="FOLDER", help="the zoo (default: PYROOST_ZOO)")
    add("--only", nargs="+", choices=rows, default=rows, metavar="ROW", help="run just these")
    results = Path(__file__).with_name("results")
    add("--output", type=Path, default=results, metavar="FOLDER", help="default: bench/results")
    add("--layouts", type=_folder, metavar="FOLDER", help="keep generated trees here for reuse")
    for option, kind, default, meaning in (
        ("--runs", _count, "5", "timed runs of each finder"),
        ("--venvs", _count, "10000", "venvs in the races and the memory row"),
        ("--projects", _count, "1000", "projects, each with a venv of 100 packages, in has"),
        ("--home-projects", _count, "300", "projects in the large home; the rest is in proportion"),
        ("--scale-projects", _sizes, "1000,10000", "sizes for scale-inventory"),
        ("--scale-venvs", _sizes, "1000,10000,100000", "sizes for scale-venvs"),
        ("--scale-files", _sizes, "2000,20000,200000", "sizes for scale-files"),
        ("--trash-files", _sizes, "600,30000", "files in the venvs of the trash row"),
        ("--sync-files", _sizes, "600,32000", "files in the venvs of the sync row"),
        ("--visits", _count, "10", "times that each run of hook enters the project"),
        ("--idle", _seconds, "10", "seconds for which the idle daemon is watched"),
        ("--fault-limit", _seconds, "40", "seconds after which a finder counts as hung"),
        ("--fault-deadline", _seconds, "10", "pyroost's deadline in the fault table"),
    ):
        add(option, type=kind, default=default, metavar="N", help=f"{meaning} ({default})")
    return parser.parse_args()


def _program(text: str) -> str:
    if path := shutil.which(text):
        return os.path.abspath(path)
    raise argparse.ArgumentTypeError(f"{text} is not a program")


def _folder(text: str) -> Path:
    return Path(text).resolve()


def _zoo(text: str) -> Path:
    if Path(text, "truth.json").is_file():
        return _folder(text)
    raise argparse.ArgumentTypeError(f"{text} holds no truth.json")


def _count(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")


def _sizes(text: str) -> list[int]:
    return sorted(set(map(_count, text.split(","))))


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
