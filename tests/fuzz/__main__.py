"""``python -m tests.fuzz``: run this folder's properties on fresh inputs for a bounded time.

The suite runs the same properties on fixed inputs. Keep what this finds as an ``@example``.
"""

import argparse
import importlib
import pkgutil
import random
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, seed, settings

BATCH = 200


def properties():
    for found in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if found.name.startswith("test_"):
            module = importlib.import_module(f"tests.fuzz.{found.name}")
            for name, test in vars(module).items():
                if is_hypothesis_test(test):
                    yield f"{found.name.removeprefix('test_')}: {name.removeprefix('test_')}", test


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description="Fuzz the parsers.")
    parser.add_argument("--seconds", type=int, default=60, metavar="N", help="how long (60)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), metavar="N")
    parser.add_argument("--only", default="", metavar="TEXT", help="properties named with this")
    options = parser.parse_args()
    quiet = {"database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
    settings.register_profile("fuzz", derandomize=False, max_examples=BATCH, **quiet)
    settings.load_profile("fuzz")  # before the import, as each property copies the settings
    tests = {name: test for name, test in properties() if options.only in name}
    if not tests:
        parser.error(f"no property is named with {options.only!r}")
    if options.seconds <= 0:
        parser.error("--seconds must be above zero")
    print(f"seed {options.seed}", flush=True)
    spent, batches, endings = dict.fromkeys(tests, 0.0), Counter(), {}
    end = time.monotonic() + options.seconds
    while spent and (began := time.monotonic()) < end:
        name = min(spent, key=spent.get)
        batches[name] += 1
        try:
            seed(f"{options.seed}/{batches[name]}")(tests[name])()
            spent[name] += time.monotonic() - began
        except pytest.skip.Exception as skip:
            endings[name] = f"skipped: {skip}"
        except Exception:
            endings[name] = "FAILED"
            traceback.print_exc(limit=-2)
        if name in endings:
            del spent[name]
    for name in tests:
        count = batches[name] * BATCH
        print(f"{endings.get(name, f'{count:,} inputs' if count else 'not reached'):>14}  {name}")
    return int("FAILED" in endings.values())


if __name__ == "__main__":
    sys.exit(main())
