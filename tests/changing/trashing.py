"""Plan what concerns the trash in this process, and compare states with their owners."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from pyroost.features.remove.receipts import make_receipt, stored_items
from pyroost.features.remove.trash import plan_emptying
from pyroost.features.repair.restore import last_change, plan_undos
from pyroost.locators.disk.places import spare_folder, state_folder
from pyroost.locators.model.plan import Empty, Remove, Unregister
from tests.changing.support import applied, package, plan_of, snapshot
from tests.support.inprocess import call, identified
from tests.support.trees import link, venv, write

NOBODY = 65534
SHA256_OF_X = "LXEWQrcmsEQBYnyp-6wy9chTD7GQPMTbAiWHF5IaSIE"


def exactly(*tops, without=()):
    """Each path with its mode, its bytes or target, and its owners."""
    found = {}
    for top in filter(os.path.lexists, tops):
        for name, value in snapshot(top, without).items():
            status = (top / name).lstat()
            found[top / name] = value, status.st_uid, status.st_gid
    return found


def give_away(top):
    for path in (top, *top.rglob("*")):
        os.lchown(path, NOBODY, NOBODY)


def lay_out(world):
    """An environment with a package of an index's, the user's notes, a launcher and a register."""
    shutil.rmtree(world, ignore_errors=True)
    info = package(env := venv(world / "env"), "published")
    write(info / "RECORD", f"published.py,sha256={SHA256_OF_X},1\n{info.name}/METADATA,,\n")
    write(info.parent / "published.py", "x")
    write(env / "notes/mine.txt", "mine").chmod(0o640)
    link(world / "launcher", env / "bin/python")
    write(world / "list.txt", f"{env}\r\n/another\r\n")
    return env


def removal(env, context, *more):
    steps = Remove(str(env)), Remove(str(env.with_name("launcher")))
    forgetting = Unregister(str(env.with_name("list.txt")), str(env))
    receipt = call(make_receipt, identified(env, context), context)
    return plan_of(env, *steps, forgetting, *more, action="remove", receipt=receipt)


def removal_now(env, context):
    return removal(env, context, Empty())


def undoing(context):
    return call(plan_undos, context, call(last_change, context, None), ())


def emptying(context, forget=False):
    return call(plan_emptying, context, {}, forget)


def items(context):
    return list(call(stored_items, context).values())


def done(context, *plans):
    results = applied(context, *plans)
    assert [each.status for each in results] == ["done"] * len(plans), results
    return results


def names_under(top):
    """Those of its files, wherever they lie."""
    return sorted(path.name for path in Path(top).rglob("*") if not os.path.isdir(path))


def spare_of(context):
    return Path(spare_folder(state_folder(context)))


def as_image(folder, mount):
    """Make what is in the folder a lower layer, as Docker does."""
    layers = Path(tempfile.mkdtemp(dir=folder.parent))
    folder.rename(layers / "lower")
    mount(layers / "top", "-t", "tmpfs", "tmpfs")  # an overlay cannot write to another
    for name in ("upper", "work"):
        (layers / "top" / name).mkdir(0o755)
    options = f"lowerdir={layers}/lower,upperdir={layers}/top/upper,workdir={layers}/top/work"
    mount(folder, "-t", "overlay", "-o", options + ",redirect_dir=off", "overlay")


@contextmanager
def filled(disk, shortage, room=0):
    """Leave only so many blocks or inodes free."""
    filler = disk / "filler"
    filler.mkdir()
    free = os.statvfs(disk)
    if shortage == "blocks":
        write(filler / "0", bytes(max(0, free.f_bavail - room) * free.f_frsize))
    for number in range(free.f_favail - room if shortage == "inodes" else 0):
        write(filler / str(number))
    try:
        yield
    finally:
        shutil.rmtree(filler)
