"""The rule that lets a feature keep its errands beside its coroutines."""

import pkgutil
import subprocess
import sys

import pyroost.features

# It names the first module that brings Trio in.
IMPORTING = """
import importlib, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
    if "trio" in sys.modules:
        print(name)
        break
"""


def test_no_feature_but_watching_brings_trio_into_a_worker():
    watching = "pyroost.features.watching"
    modules = pkgutil.walk_packages(pyroost.features.__path__, "pyroost.features.")
    names = [module.name for module in modules if module.name != watching]
    assert "pyroost.features.doctor.diagnosis" in names
    command = [sys.executable, "-c", IMPORTING, *names, watching]
    assert subprocess.check_output(command, text=True).strip() == watching
