"""What the editor's picker calls each environment. No I/O.

Left to itself, the extension calls every project's environment ``.venv (3.12.1)``, and a tool's
private one like any other. It makes an entry's label from a different field for each kind:

    a virtual environment    ``name``, to which it adds the version or "(broken)"
    conda's                  ``name``, or else the folder's; and it runs ``conda activate NAME``
    pyenv-virtualenv's       ``name``, and it runs ``pyenv shell NAME``
    any other                ``displayName``, as it is, even if there is an ``error``

A notification cannot be taken back, so the first to want a label keeps it for as long as the
server runs. Later ones get more of their path.
"""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from pyroost.locators.model.record import Environment, is_within, short_name
from pyroost.pet.records import VENV_KINDS, PetEnvironment, as_pet

_PURPOSES = {"pipx": "pipx tool", "uv-tool": "uv tool", "uv-script": "script", "script": "script"}
_HASH = re.compile(r"-[0-9a-f]{16}$")


class Labels:
    """Describes records to one client, so that no two entries of its picker read alike."""

    def __init__(self) -> None:
        self.other_conda_roots: tuple[str, ...] = ()
        """To the editor's conda, a name from one of these means another environment, or none."""
        self._owners: dict[str, str] = {}
        """The id of the record that has each label."""

    def describe(self, record: Environment) -> PetEnvironment:
        theirs = as_pet(record)
        if theirs.kind in VENV_KINDS:
            return self._by_name(record, theirs)
        if theirs.kind == "Conda":
            return self._for_conda(record, theirs)
        if theirs.kind in ("Hatch", "Pixi"):  # other extensions list these
            return theirs
        return self._by_display_name(record, theirs)

    def _by_name(self, record: Environment, theirs: PetEnvironment) -> PetEnvironment:
        place = record.prefix or record.executable or ""
        names: Iterable[str] = chain([short_name(record)], _endings(place))
        if purpose := _PURPOSES.get(record.kind):
            names = (f"{purpose}: {name}" for name in chain([_served(record)], _endings(place)))
        suffix = " (broken)" if theirs.error else f" ({record.version})"
        name = self._claim(names, suffix, record.id)
        return replace(theirs, name=name, display_name=name + suffix)

    def _for_conda(self, record: Environment, theirs: PetEnvironment) -> PetEnvironment:
        """With no name, the extension activates it by its path. A path will do as a name, too."""
        prefix = record.prefix or ""
        is_foreign = any(is_within(prefix, root) for root in self.other_conda_roots)
        name = None if is_foreign else record.name
        usual = name or os.path.basename(prefix)
        suffix = f" ({record.version if record.executable else 'no-python'})"
        label = self._claim([usual, prefix], suffix, record.id)
        if label != usual or not record.executable:  # without Python it shows only the name
            name = label
        return replace(theirs, name=name, display_name=label + suffix)

    def _by_display_name(self, record: Environment, theirs: PetEnvironment) -> PetEnvironment:
        usual = record.display_name or short_name(record)
        path = record.executable or record.prefix or ""
        labels = chain([usual], (f"{usual} at {ending}" for ending in _endings(path)))
        suffix = " (broken)" if theirs.error else ""
        return replace(theirs, display_name=self._claim(labels, suffix, record.id) + suffix)

    def _claim(self, names: Iterable[str], suffix: str, owner: str) -> str:
        """The first name that, with the suffix that is shown after it, is no other entry's."""
        name = ""
        for name in names:
            if self._owners.setdefault(name + suffix, owner) == owner:
                break
        return name


def _served(record: Environment) -> str:
    """The tool or script that a private environment serves."""
    if record.kind == "pipx" and record.name == "shared":
        return "shared libraries"
    return _HASH.sub("", short_name(record))


def _endings(path: str) -> Iterator[str]:
    """``app/.venv``, then ``src/app/.venv``, and at last the whole path."""
    parts = os.path.normpath(path).split(os.sep)
    for length in range(2, len(parts) + 1):
        yield os.sep.join(parts[-length:])
