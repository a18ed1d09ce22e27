"""Find our own modules by their names, in a third of the time of Python's own search. Light."""

import os
from _frozen_importlib import ModuleSpec  # importlib has these two, but takes long to import
from _frozen_importlib_external import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class OwnModules:
    """For the front of ``sys.meta_path``. Packages, and all else, are left to the other finders."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None", target: object = None
    ) -> ModuleSpec | None:
        if not (path and name.startswith("pyroost.")):
            return None
        file = f"{path[0]}{os.sep}{name.rpartition('.')[2]}.py"
        if not os.access(file, os.R_OK):
            return None
        spec = ModuleSpec(name, SourceFileLoader(name, file), origin=file)
        spec.has_location, spec.cached = True, ""  # nothing reads that, and it is slow to work out
        return spec
