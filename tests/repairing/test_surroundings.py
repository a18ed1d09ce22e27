"""What ``repair`` changes outside an environment: kernels, links, selections and pins."""

import json
import os
import shutil

import pytest

from pyroost.features.doctor.remedies import find_remedies
from pyroost.features.projects import shared_with_others
from pyroost.features.repair.bases import Series, closest_base
from pyroost.features.repair.planning import plan_repairs
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Link, Write
from tests.repairing import kinds
from tests.support.inprocess import call, context_for, identified
from tests.support.patience import stretched
from tests.support.trees import REAL_PYTHON, installation, link, script, venv, write


@pytest.fixture
def context(tmp_path):
    (tmp_path / "code").mkdir(exist_ok=True)
    return context_for(tmp_path, roots=(str(tmp_path / "code"),))


def planned(prefix, context, *listed, python=None):
    record = identified(prefix, context)
    listed = (record, *(identified(each, context) for each in listed))
    chosen = python and identified(python, context)
    [plan] = call(plan_repairs, context, (record,), listed, chosen)
    return plan


def changes(plan):
    """The new text of each file and link."""
    texts = {step.path: step.text for step in plan.steps if isinstance(step, Write)}
    return texts | {step.path: step.target for step in plan.steps if isinstance(step, Link)}


def made_at(prefix):
    write(venv(prefix) / "bin/activate", f"VIRTUAL_ENV={prefix}\n")
    write(prefix.parent / "pyproject.toml")
    return prefix


def kernel(data, prefix):
    spec = {"argv": [f"{prefix}/bin/python"], "env": {"PATH": f"/usr/bin:{prefix}/bin"}}
    return write(data / "jupyter/kernels/app/kernel.json", json.dumps(spec))


@pytest.mark.parametrize("is_copy", [False, True], ids=["move", "copy"])
def test_all_follows_a_move_and_only_what_was_copied_follows_a_copy(tmp_path, context, is_copy):
    home, code = tmp_path / "home", tmp_path / "code"
    old, new = made_at(code / "old/env"), code / "new/env"
    kernel(old / "share", old)
    link(old.parent / ".venv", f"{old}/")
    write(old.parent / ".pdm-python", f"{old}/bin/python")
    spec = kernel(tmp_path / "expected", new).read_text()
    outside = {
        kernel(home / ".local/share", old): spec,
        kernel(venv(tmp_path / "lab") / "share", old): spec,
        link(code / "relative/.venv", "../old/env"): "../new/env",
        write(code / "file/.venv", f"\ufeff{old}\r\n"): f"\ufeff{new}\r\n",
        write(code / "near/.venv", "../old/env\n"): "./../new/env/\n",
        write(code / "file/.vscode/settings.json", f'{{"a": "{old}"}}'): f'{{"a": "{new}"}}',
        link(home / ".virtualenvs/app", old): str(new),
        link(home / ".pyenv/versions/app", old): str(new),
        link(home / ".local/bin/tool", old / "bin/tool"): f"{new}/bin/tool",
        link(home / ".local/share/man/man1/tool.1", old / "tool.1"): f"{new}/tool.1",
        script(home / ".local/bin/own", "", f"{old}/bin/python"): f"#!{new}/bin/python\n\n",
    }
    link(code / "unrelated/.venv", f"{old}2")
    shutil.copytree(old.parent, new.parent, symlinks=True)
    if not is_copy:
        shutil.rmtree(old.parent)
    expected = {
        new / "bin/activate": f"VIRTUAL_ENV={new}\n",
        new / "share/jupyter/kernels/app/kernel.json": spec,
        new.parent / ".venv": f"{new}/",
        new.parent / ".pdm-python": f"{new}/bin/python",
        **({} if is_copy else outside),
    }
    plan = planned(new, context, tmp_path / "lab")
    assert (plan.refusals, plan.warnings) == ((), ())
    assert changes(plan) == {str(path): text for path, text in expected.items()}


def test_a_copy_beside_its_original_takes_nothing_from_it(tmp_path, context):
    old = made_at(tmp_path / "code/app/env")
    link(old.parent / ".venv", old)
    new = shutil.copytree(old, old.with_name("spare"), symlinks=True)
    assert list(changes(planned(new, context))) == [str(new / "bin/activate")]


def test_a_copy_does_not_take_the_name_that_a_link_gives_its_original(tmp_path, context):
    old = made_at(tmp_path / "code/app/env")
    name = link(tmp_path / "home/.virtualenvs/app", old)
    new = shutil.copytree(old, name.with_name("spare"), symlinks=True)
    assert list(changes(planned(new, context))) == [str(new / "bin/activate")]


def test_what_cannot_be_rewritten_is_named(tmp_path, context):
    old = made_at(tmp_path / "code/app/env")
    envrc = write(old.parent / ".envrc", f"source {old}/bin/activate\n")
    [warning] = planned(old.rename(old.with_name("env2")), context).warnings
    assert warning.startswith(f"{envrc} still names {old}")


@pytest.fixture
def app(tmp_path):
    """A project whose Python, 3.12.1, is gone."""
    prefix = venv(tmp_path / "code/app/.venv", tmp_path / "gone/bin/python3.12", "3.12.1")
    (prefix / "lib/python3.12/site-packages").mkdir(parents=True)
    return prefix.parent


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (".python-version", "3.12\n", "3.13\n"),
        (".python-version", "\ufeff# ours\r\n3.12.1\r\n", "\ufeff# ours\r\n3.13.2\r\n"),
        (".python-version", "3.12\n3.11\n", "3.13\n3.12\n3.11\n"),
        (".python-version", "cpython@3.12", "3.13"),
        (".python-version", ">=3.12\n", None),
        (".python-version", "my-env\n", None),
        (".tool-versions", "node 22\npython 3.12.1 # why\n", "node 22\npython 3.13.2 # why\n"),
        ("mise.toml", '[tools]\npython = "3.12" # why\n', '[tools]\npython = "3.13" # why\n'),
        ("mise.toml", 'tools.python = {version = "3.12"}', 'tools.python = {version = "3.13"}'),
        ("mise.toml", 'tools.python = [\n "3.12",\n]', 'tools.python = [\n "3.13",\n "3.12",\n]'),
    ],
)
def test_a_pin_follows_the_chosen_python(app, tmp_path, context, name, before, after):
    pin = write(app / name, before)
    plan = planned(app / ".venv", context, python=installation(tmp_path / "new", "3.13.2"))
    assert changes(plan).get(str(pin)) == after


@pytest.mark.parametrize(("before", "after"), [("3.12.1", "3.12.7"), ("3.12", None), ("3.9", None)])
def test_a_new_patch_release_changes_only_a_pin_of_the_old(app, tmp_path, context, before, after):
    pin = write(app / ".python-version", before)
    plan = planned(app / ".venv", context, installation(tmp_path / "new", "3.12.7"))
    assert (plan.refusals, changes(plan).get(str(pin))) == ((), after)


def test_the_pins_are_those_of_the_projects_that_use_it(app, tmp_path, context):
    python = installation(tmp_path / "new", "3.12.7")
    link(app.with_name("sharing") / ".venv", app / ".venv")
    pins = [write(app.with_name(n) / ".python-version", "3.12.1") for n in ("app", "sharing", "b")]
    changed = changes(planned(app / ".venv", context, python=python))
    assert [str(pin) in changed for pin in pins] == [True, True, False]
    spare = shutil.copytree(app / ".venv", app / "spare", symlinks=True)
    assert str(pins[0]) not in changes(planned(spare, context, python=python))


def test_a_python_that_the_project_rules_out_is_refused(app, tmp_path, context):
    write(app / "pyproject.toml", '[project]\nrequires-python = "<3.12.5"\n')
    plan = planned(app / ".venv", context, python=installation(tmp_path / "new", "3.12.7"))
    assert [(each.code, each.forceable) for each in plan.refusals] == [("unsuitable", True)]


def test_homebrews_python_is_linked_through_opt_and_not_an_old_keg(app, tmp_path, context):
    brew = tmp_path / "brew"
    kegs = [installation(brew / "Cellar/python@3.12" / v, v) for v in ("3.12.1", "3.12.7")]
    opt = link(brew / "opt/python@3.12", kegs[1].parents[1])
    in_keg = venv(tmp_path / "in-keg", kegs[1], "3.12.7")
    for plan in planned(app / ".venv", context, *kegs), planned(in_keg, context, python=kegs[1]):
        changed = changes(plan)
        assert changed[f"{plan.prefix}/bin/python"] == f"{opt}/bin/python3.12"
        assert f"home = {opt}/bin\n" in changed[f"{plan.prefix}/pyvenv.cfg"]
    lasting = venv(tmp_path / "lasting", opt / "bin/python3.12", "3.12.7")
    assert changes(planned(lasting, context, python=kegs[1])) == {}


def test_a_python_that_lacks_only_its_library_path_is_not_swapped(tmp_path, context):
    python, other = installation(tmp_path / "module"), installation(tmp_path / "other")
    with open(REAL_PYTHON, "rb") as file:
        python.write_bytes(file.read().replace(b"libc.so.6", b"libc.so.0"))
    prefix = venv(tmp_path / "env", python, "3.12.1")
    assert planned(prefix, context, other).refusals == ()
    library = write(tmp_path / "module/lib/libc.so.0")
    assert [each.code for each in planned(prefix, context, other).refusals] == ["library-path"]
    assert planned(prefix, context, python=other).refusals == ()
    listed = tuple(identified(each, context) for each in (prefix, python, other))
    remedies = call(find_remedies, context, listed).planned.values()
    advice = f"add {library.parent} to LD_LIBRARY_PATH"
    assert [each.text.endswith(advice) for each in remedies] == [True, True]
    with pytest.raises(BadInput, match="LD_LIBRARY_PATH"):
        call(lambda c: closest_base(Series("3.12"), None, str(python), listed, c), context)


def test_an_environment_is_shared_if_another_project_selects_it(tmp_path, context):
    shared, code = venv(tmp_path / "shared"), tmp_path / "code"
    mine = link(code / "mine/.venv", shared)

    def reasons(*named):
        return call(shared_with_others, context, {str(shared): tuple(map(str, named))}, (), None)

    assert reasons(mine) == {}
    theirs = write(code / "theirs/.venv", str(shared))
    write(code / "pdm/pyproject.toml")
    write(code / "pdm/.pdm-python", str(shared / "bin/python"))
    for named in mine, mine.parent, mine / "bin/python":
        assert f": {code / 'pdm'}, {theirs.parent};" in reasons(named)[str(shared)]
    assert reasons(shared) == {}


@pytest.mark.slow
def test_rm_of_a_link_does_not_take_the_environment_from_another_project(machine):
    shared = venv(machine.home / "shared")
    mine, _ = (link(machine.workspace / name / ".venv", shared) for name in ("mine", "theirs"))
    machine.run("roots", "add", machine.workspace)
    done = machine.run("rm", ".venv", "--yes", "--json", "--deadline=50", cwd=mine.parent)
    [change] = json.loads(done.stdout)["changes"]
    assert (change["code"], mine.exists()) == ("needed", True)
    assert "`pyroost use --unset` removes only the link" in change["reason"]
    machine.run("rm", ".venv", "--yes", "--force", "--deadline=50", cwd=mine.parent)
    assert not shared.exists()


@pytest.mark.slow
@pytest.mark.zoo
def test_uv_keeps_what_was_moved_and_given_another_python(shop):
    kinds.uv(shop)
    write(shop.project / ".python-version", "3.12\n")
    spec = kernel(shop.home / ".local/share", shop.project / ".venv")
    shop.move_project("moved")
    prefix = shop.project / ".venv"
    shop.apply("repair", prefix, "--python", shop.install_python("newer", "3.13"))
    assert shop.run("uv", "run", "plugin") == f"plugin==1 {prefix}"
    assert shop.survey(prefix)["series"] == [3, 13]
    assert os.path.samefile(json.loads(spec.read_text())["argv"][0], prefix / "bin/python")


@pytest.mark.slow
def test_a_dead_folder_among_the_projects_is_named(machine, dead_mount):
    old = made_at(machine.workspace / "app/env")
    new = old.rename(machine.home / "env")
    link(old.parent / ".venv", old)
    machine.run("roots", "add", machine.workspace)

    def planned_by(*words):
        done = machine.run(
            *words, "--dry-run", "--json", f"--deadline={stretched(3)}", cwd=old.parent
        )
        assert done.stdout, done.stderr
        [change] = json.loads(done.stdout)["changes"]
        return change

    with dead_mount(machine.workspace / "share", killable=True) as share:
        repair = planned_by("repair", new)
        (old.parent / ".venv").unlink()
        link(old.parent / ".venv", new)
        removal = planned_by("rm", ".venv")
    assert (repair["status"], str(share) in repair["warnings"][0]) == ("planned", True)
    assert f"link {old.parent}/.venv to {new}" in repair["steps"]
    assert f"projects in {share}," in removal["reason"]
