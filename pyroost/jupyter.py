"""A Jupyter kernel for every environment that has ipykernel. Public; needs ``pyroost[jupyter]``.

    jupyter lab --ServerApp.kernel_spec_manager_class=pyroost.jupyter.KernelSpecManager

Jupyter calls a kernel spec manager on the server's event loop, where a wait stops everything. So
the looking is done in a thread. Calls wait only for the first look, and only until a deadline;
after that, each gets the last answer and starts a look for the next. Nothing is installed: a kernel
is there for as long as its environment is.
"""

import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

import msgspec
from jupyter_client import kernelspec
from traitlets import Float, List, Unicode

from pyroost._blocking import discover
from pyroost.actors.reports import DeadlineExceeded, PyroostError, Report
from pyroost.features.requests import DEFAULT_DEADLINE
from pyroost.features.text import literal
from pyroost.locators.model.record import Environment, is_cached, short_name, shown_names
from pyroost.supervision import wire

__all__ = ["KernelSpecManager"]

_PREFIX = "pyroost-"
_PYROOST = (sys.executable, "-P", "-m", "pyroost")
_SHARE_OF_QUICK_LOOK = 0.6
"""The rest of the deadline is for starting the workers, and for ending any that hang."""


class KernelSpecManager(kernelspec.KernelSpecManager):
    """Offers every healthy environment that has ipykernel, beside the installed kernels."""

    deadline = Float(
        3.0,
        min=0.01,
        help="The longest that the server waits for its first look, in seconds.",
    ).tag(config=True)
    workspaces: "List[str]" = List(
        Unicode(),
        help="Folders to search, beside pyroost's roots. By default, the server's root folder.",
    ).tag(config=True)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._specs: dict[str, dict[str, Any]] = {}  # the thread replaces it, and never changes it
        self._lock = threading.Lock()
        self._looking: threading.Thread | None = None
        self._answered = threading.Event()
        self._wait_until: float | None = None
        self._resources = _logos()
        self._warnings: set[str] = set()

    def find_kernel_specs(self) -> dict[str, str]:
        self._refresh()
        allowed = self.allowed_kernelspecs
        ours = {name: self._resources for name in self._specs if not allowed or name in allowed}
        return ours | super().find_kernel_specs()

    def get_kernel_spec(self, kernel_name: str) -> kernelspec.KernelSpec:
        name = kernel_name.lower()
        try:
            return super().get_kernel_spec(kernel_name)
        except kernelspec.NoSuchKernel:
            allowed = self.allowed_kernelspecs
            if not name.startswith(_PREFIX) or (allowed and name not in allowed):
                raise
        if name not in self._specs:  # a notebook may ask before any list has been shown
            self._refresh()
        if fields := self._specs.get(name):
            return self.kernel_spec_class(resource_dir=self._resources, **fields)
        raise kernelspec.NoSuchKernel(kernel_name)

    def remove_kernel_spec(self, name: str) -> str:
        """Ours have no folder of their own, and the one that they name must not be deleted."""
        if name.startswith(_PREFIX) and name not in super().find_kernel_specs():
            raise ValueError(f"{name} is not installed: it goes with its environment's ipykernel")
        return super().remove_kernel_spec(name)

    def _refresh(self) -> None:
        """The deadline is the first look's, so the server waits that long once in its life."""
        with self._lock:
            self._wait_until = self._wait_until or time.monotonic() + self.deadline
            if not (self._looking and self._looking.is_alive()):
                self._looking = threading.Thread(target=self._look, name="pyroost", daemon=True)
                self._looking.start()
        self._answered.wait(max(self._wait_until - time.monotonic(), 0))

    def _look(self) -> None:
        """A quick look, so that one interpreter that hangs hides no other; then a patient one."""
        root = getattr(self.parent, "root_dir", None) or os.curdir
        look = partial(_with_ipykernel, self.workspaces or [root])
        try:
            with suppress(DeadlineExceeded):
                report = look(deadline=self.deadline * _SHARE_OF_QUICK_LOOK)
                if report.complete:
                    self._specs = _specs_for(report.environments)
                    return
                self._specs = self._specs | _specs_for(report.environments)
            self._answered.set()
            report = look(deadline=max(self.deadline, DEFAULT_DEADLINE))
            self._specs = _specs_for(report.environments)
            for manager in report.managers:
                if manager.status != "ok":
                    self._warn(f"pyroost may have missed kernels: {manager.name}: {manager.reason}")
        except (PyroostError, ValueError, OSError) as error:
            self._warn(f"pyroost could not look for kernels: {error}")
        finally:
            self._answered.set()

    def _warn(self, message: str) -> None:
        """Once, since JupyterLab asks for the list every minute."""
        if message not in self._warnings:
            self._warnings.add(message)
            self.log.warning("%s", literal(message))


def _with_ipykernel(folders: Sequence[str], deadline: float) -> Report:
    """Ask by way of the command, which uses the daemon where one runs."""
    words = ["list", "--json", "--has=ipykernel", f"--deadline={deadline}", "--", *folders]
    printed = subprocess.run(
        [*_PYROOST, *words], stdin=subprocess.DEVNULL, capture_output=True
    ).stdout
    try:
        report: Report = wire.decode(printed, Report)
    except msgspec.DecodeError:  # to the command, one missing folder is an error
        return discover(folders, has=["ipykernel"], deadline=deadline)
    return report


def _specs_for(records: Sequence[Environment]) -> dict[str, dict[str, Any]]:
    """What a ``kernel.json`` would hold for each healthy one, by the kernel's name."""
    healthy = [r for r in records if r.executable and not (r.problem or is_cached(r))]
    labels = shown_names(healthy)
    return {_kernel_name(record): _spec_for(record, labels[record.id]) for record in healthy}


def _kernel_name(record: Environment) -> str:
    """Notebooks store it, so it depends on no other environment."""
    words = re.findall(r"[a-z0-9]+", short_name(record).lower())
    return _PREFIX + "-".join([*words, record.id[:8]])


def _spec_for(record: Environment, label: str) -> dict[str, Any]:
    # A spec's own `env` can neither unset a variable nor source a script, and would show their
    # values to every client. `run` activates the environment as it is when the kernel starts.
    run = [*_PYROOST, "run", "--env", record.executable, "--"]
    return {
        "argv": [*run, "python", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": f"{label} (Python {record.version})" if record.version else label,
        "language": "python",
        "metadata": {"debugger": True, "pyroost": {"id": record.id, "prefix": record.prefix}},
    }


def _logos() -> str:
    """Jupyter serves a kernel's folder to its clients, so that is never the environment's."""
    found = find_spec("ipykernel")
    folder = os.path.dirname(found.origin) if found and found.origin else os.devnull
    return os.path.join(folder, "resources")
