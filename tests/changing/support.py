"""Apply plans in this process, and see what they changed."""

import json
import os
import signal
import stat
import sys
import threading
import traceback
from pathlib import Path

from pyroost.actors.change.applier import Applier
from pyroost.actors.change.messages import Order, PlanEnded
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.model.plan import Plan
from tests.support.inprocess import call
from tests.support.trees import REAL_VERSION, series, write

_WRITES = {
    *("open", "os.chmod", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir"),
    *("os.symlink", "os.utime"),
}


def context_in(folder):
    return Context(
        home=str(folder / "home"), variables={"PYROOST_STATE_DIR": str(folder / "state")}
    )


def plan_of(prefix, *steps, action="repair", **fields):
    plan = Plan(action=action, prefix=str(prefix), steps=steps, **fields)
    return call(with_fingerprint, plan, Context(home=""))


def order_of(context, *plans):
    return Order(plans, context, {"PATH": os.defpath})


def applied(context, *plans, events=None):
    """The results. Not for a plan that runs a tool, which ends all this process's children."""
    events = [] if events is None else events
    Applier(order_of(context, *plans), threading.Event(), events.append).run()
    return [event.result for event in events if isinstance(event, PlanEnded)]


def killed_at(number, work):
    """Run ``work`` in a fork that dies before that call on the disk. Returns whether it did."""
    if (pid := os.fork()) == 0:
        calls = iter(range(sys.maxsize))

        def count(event, _):
            if event in _WRITES and next(calls) == number:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(count)
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def die(_: Context) -> None:
    """A step, for a plan that is applied under ``killed_at``."""
    os.kill(os.getpid(), signal.SIGKILL)


def snapshot(top, without=()):
    """Each path under ``top``, with its mode and its bytes or target. No link is followed."""
    found, paths = {}, [Path(top)]
    for path in paths:
        if path in without:
            continue
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            paths += path.iterdir()
        contents = path.read_bytes() if stat.S_ISREG(mode) else None
        found[str(path.relative_to(top))] = (
            os.readlink(path) if path.is_symlink() else (mode, contents)
        )
    return found


def package(prefix, name, *, origin=None, files=()):
    """Install a package's metadata in a venv, and return its folder."""
    info = prefix / f"lib/python{series(REAL_VERSION)}/site-packages/{name}-1.dist-info"
    write(info / "METADATA", f"Name: {name}\nVersion: 1\n")
    write(info / "RECORD", "".join(f"{file},,\n" for file in files))
    if origin:
        write(info / "direct_url.json", json.dumps(origin))
    return info
