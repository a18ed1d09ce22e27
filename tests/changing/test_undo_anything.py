"""Random edits and random commands: with no index, each undo gives back the state before."""

import json
import os
import random
import re
import stat
from pathlib import Path

import pytest

from pyroost.locators.disk.context import Context
from pyroost.locators.model.plan import Call, Link, Remove, Replace, Unregister, Update, Write
from tests.changing import trashing
from tests.changing.support import context_in, plan_of
from tests.changing.trashing import done, exactly
from tests.repairing import kinds
from tests.support.trees import link, venv, write

pytestmark = pytest.mark.slow

NAMES = ("model.bin", "my notes.txt", "caf\xe9.cfg", ".hidden", "data/deep/set.csv")


def meddle(rng, prefix):
    """Do as users do, and return the paths that are now theirs.

    An edit makes a new file, as one in place would reach uv's cache and any snapshot.
    """
    [site], own = {path.resolve() for path in prefix.glob("lib/*/site-packages")}, []
    for module in [path for path in sorted(site.glob("*.py")) if rng.random() < 0.4]:
        text = module.read_text()
        module.unlink()
        own.append(write(module, f"{text}# {rng.random()}\n"))
    for _ in range(3):
        path = rng.choice([prefix, prefix / "bin", site]) / rng.choice(NAMES)
        path.unlink(missing_ok=True)
        if rng.random() < 0.2:
            own.append(link(path, rng.choice(["nowhere", ".."])))
        else:
            own.append(write(path, rng.randbytes(rng.choice([0, 9, 70_000]))))
    for path in own:
        if not path.is_symlink():
            path.chmod(rng.choice([0o600, 0o644, 0o755, 0o444]))
        if os.geteuid() == 0 and rng.random() < 0.3:
            os.lchown(path, trashing.NOBODY, trashing.NOBODY)
    return own


def install(_: Context, prefix: str, seed: int) -> None:
    """Stands in for a tool."""
    if not os.path.exists(prefix):
        trashing.package(venv(Path(prefix)), "other")
    meddle(random.Random(seed), Path(prefix))


@pytest.mark.parametrize("seed", range(20))
def test_made_up_environments(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    rng, context, world = random.Random(seed), context_in(tmp_path), tmp_path / "world"
    env, history = trashing.lay_out(world), []
    launcher, register = str(world / "launcher"), str(world / "list.txt")

    def undo():
        done(context, *trashing.undoing(context))
        assert exactly(world) == history.pop()

    for _ in range(12):
        if not env.exists() or (history and rng.random() < 0.3):
            undo()
            continue
        if not history:
            meddle(rng, env)
        installing = Call.of("install", install, str(env), rng.getrandbits(32))
        mending = Write(str(env / "bin/tool"), str(rng.random()), 0o755), Link(launcher, "env")
        action, *steps = rng.choice(
            [
                ("remove", Remove(str(env)), Remove(launcher), Unregister(register, str(env))),
                ("sync", Update(str(env)), installing, Write(str(world / "lock"), str(seed))),
                ("repair", Replace(str(env)), installing),
                ("repair", *mending),
            ]
        )
        history.append(exactly(world))
        done(context, plan_of(env, *steps, action=action))
    while history:
        undo()
    assert not any(item.is_undoable for item in trashing.items(context))


class Session:
    """One real environment, and the states before the changes that can still be undone."""

    def __init__(self, shop, prefix):
        self.shop, self.prefix, self.history = shop, prefix, []
        kernel = {"argv": [str(prefix / "bin/python"), "-m", "ipykernel"], "language": "python"}
        write(shop.home / ".local/share/jupyter/kernels/app/kernel.json", json.dumps(kernel))
        nowhere = str(shop.home / "no-index")
        self.offline = dict.fromkeys(["UV_DEFAULT_INDEX", "PIP_INDEX_URL"], nowhere)

    def state(self):
        home = self.shop.home
        tops = [home / name for name in (".local/bin", ".local/share/jupyter", ".pyenv/shims")]
        registers = [home / ".conda/environments.txt", self.prefix.with_name("envs.toml")]
        return exactly(self.prefix, self.shop.project, *tops, *registers)

    def change(self, *words, broken=False):
        """A broken one has lost its Python, which it gets back after the undo at the latest."""
        hidden = self.shop.machine.folder / f"hidden-{len(self.history)}"
        is_conda = (self.prefix / "conda-meta").exists()
        lost = self.prefix / "bin/python" if is_conda else Path(read_home(self.prefix)).parent
        if broken:
            lost.rename(hidden)
        if words[0] == "clean":  # it looks at the whole machine
            planned, _ = self.shop.change(*words, "--dry-run")
            assert [each["prefix"] for each in planned] == [str(self.prefix)]
        before = self.state()
        self.shop.apply(*words)
        if broken and not is_conda:
            hidden.rename(lost)
        if self.state() != before:
            self.history.append((before, hidden, lost))
        assert self.prefix.exists() == (words[0] in ("repair", "sync"))

    def rm(self):
        self.change("rm", self.prefix)

    def clean(self):
        self.change("clean", "--broken", broken=True)

    def repair(self):
        self.change("repair", self.prefix, broken=True)

    def sync(self):
        self.change("sync", self.shop.project)

    def undo(self):
        before, hidden, lost = self.history.pop()
        self.shop.apply("undo", **self.offline)
        assert self.state() == before
        if os.path.lexists(hidden):
            hidden.rename(lost)


def read_home(prefix):
    return re.search("^home = (.*)", (prefix / "pyvenv.cfg").read_text(), re.MULTILINE)[1]


def as_users_see(paths):
    return {
        path: os.readlink(path) if path.is_symlink() else (path.read_bytes(), mode_of(path))
        for path in paths
    }


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


SYNCED = (kinds.uv, kinds.poetry, kinds.old_pipenv, kinds.hatch, kinds.pixi)
KINDS = (*kinds.VIRTUAL, kinds.pyenv_virtualenv, *kinds.CONDA)


@pytest.mark.zoo
@pytest.mark.parametrize("make", KINDS)
def test_real_environments(shop, request, make):
    rng = random.Random(make.__name__)
    prefix, _ = make(shop, *[request.getfixturevalue("channel") for _ in {make} & {*kinds.CONDA}])
    shop.install_python("second")
    session, own = Session(shop, prefix), as_users_see(meddle(rng, prefix))
    commands = [session.rm]
    if make is not kinds.pyenv_virtualenv:  # which is lost with its Python
        commands.append(session.repair)
    if make in kinds.VIRTUAL:  # conda's may have no Python by design, and so are not broken
        commands[0] = rng.choice([session.rm, session.clean])
    commands += [session.sync] * (make in SYNCED)
    for command in rng.sample(commands, len(commands)):
        if not prefix.exists():
            session.undo()
        command()
    while session.history:
        session.undo()

    shop.apply("rm", prefix)
    shop.apply("trash", "empty", prefix)
    shop.apply(*rng.choice([["undo"], ["restore", prefix]]))
    assert as_users_see(own) == own
