"""The entry point of a command's fork server, which scouts first. No Trio.

The command waits for this process, and importing takes it as long as a scan does. So it begins
with only what finding environments needs. Nothing here changes what any of that does.
"""

import sys
from _blake2 import blake2b
from _queue import Empty, SimpleQueue
from importlib import import_module

from pyroost.supervision.processes.stand_ins import stand_ins

SELDOM_USED = ("json", "ntpath", "zlib", "pyroost.actors.worker.plugins")
SELDOM_CALLED = tuple(
    f"pyroost.{name}"
    for name in (
        *("actors.worker.main", "locators.disk.windows_keys"),
        *("locators.common.belongings", "locators.common.findpython"),
        *("locators.packages.files", "locators.packages.installed", "locators.packages.remaking"),
        "locators.scripts.routing",
        *(f"locators.tools.{tool}.choosing" for tool in ("mise", "pdm", "pipenv", "poetry")),
        *("locators.tools.conda.exports", "locators.tools.poetry.repairing"),
        *("locators.tools.uv.requests", "locators.tools.uv.syncing"),
    )
)
_DIGESTS = {"md5": "_md5", "sha256": "_sha2" if sys.version_info >= (3, 12) else "_sha256"}


def scout_and_serve_forks() -> None:
    """Scouting does for the workers what a rehearsal would."""
    if sys.platform != "linux":
        raise NotImplementedError("only Linux has a scout")
    cheaply: dict[str, dict[str, object]] = {
        "hashlib": {"blake2b": blake2b, "new": new_digest},  # without OpenSSL
        "queue": {"Empty": Empty, "SimpleQueue": SimpleQueue},
    }
    with stand_ins(*SELDOM_USED, functions_of=SELDOM_CALLED, knowing=cheaply):
        from pyroost.actors.worker import prepare, scout  # noqa: F401
        from pyroost.actors.worker.main import work_as_fork
    from pyroost.supervision.processes import fork_server

    def prelude(host: int) -> None:
        scout.serve(host)
        from pyroost.actors.worker import main  # noqa: F401 (once, and not in every worker)

    fork_server.serve(work_as_fork, prelude)


def new_digest(name: str, data: bytes, **options: bool) -> object:
    """``hashlib.new``, by Python's own code where the build has it."""
    try:
        return getattr(import_module(_DIGESTS[name]), name)(data, **options)
    except (KeyError, ImportError):
        return import_module("hashlib").new(name, data, **options)
