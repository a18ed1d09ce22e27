"""An example manager: the Pythons in Nix profiles, whether or not they are on PATH."""

import os
import re
from collections.abc import Iterator

import pyroost

_PYTHON = re.compile(r"python3(\.\d+)?")


class Nix:
    api_version = 1
    name = "nix"

    def scan(self, context: pyroost.Context) -> Iterator[pyroost.Environment]:
        listed = (context.variable("NIX_PROFILES") or "").split()
        for profile in (os.path.join(context.home, ".nix-profile"), *filter(os.path.isabs, listed)):
            programs = os.path.join(profile, "bin")
            for name in filter(_PYTHON.fullmatch, context.disk.listing(programs)):
                if environment := context.identify(os.path.join(programs, name)):
                    yield environment
