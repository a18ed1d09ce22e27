"""A reinstall gives back the same code, or fails before any other code has run."""

import base64
import hashlib
import io
import json
import os
import shutil
import tarfile

import pytest

from tests.repairing import kinds
from tests.repairing.index import PROGRAM, Quiet, served, write_wheel
from tests.repairing.workshop import BACKEND, PYPROJECT, contents, lasting_contents
from tests.support.needs import need
from tests.support.trees import write

pytestmark = [pytest.mark.slow, pytest.mark.zoo]

SITE = "lib/python3.12/site-packages"
HELLO = {"hello.py": PROGRAM.format(label=repr("hello==1"))}


def publish(index, files, name="hello"):
    """Put a wheel in an index that is a folder, and return the index's URL."""
    page = write(index / name / "index.html")
    return listed(page, write_wheel(page.parent, name, "1", files))


def listed(page, file):
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    write(page, f'<a href="{file.name}#sha256={digest}">{file.name}</a>')
    return page.parents[1].as_uri()


def everywhere(index):
    return {"UV_DEFAULT_INDEX": index, "PIP_INDEX_URL": index}


def made_by(shop, installer, *packages):
    prefix = shop.project / ".venv"
    shop.run(shop.python, "-m", "venv", "--without-pip", prefix)
    [pip] = shop.python.parents[1].glob("lib/python3.12/ensurepip/_bundled/pip-*.whl")
    by_pip = (prefix / "bin/python", pip / "pip", "install", "--no-cache-dir")
    shop.run(*(by_pip if installer == "pip" else ("uv", "pip", "install")), *packages)
    return prefix


@pytest.mark.parametrize("installer", ["uv", "pip"])
@pytest.mark.parametrize("series", ["3.12", "3.13"])
def test_a_strangers_package_is_named_and_never_runs(shop, installer, series):
    prefix, ran = made_by(shop, installer, "hello==1"), shop.home / "ran"
    shop.install_python("newer", "3.13")
    shop.apply("rm", prefix, "--now")
    theirs = publish(shop.home / "theirs", HELLO | {"a.pth": f"import os; os.mkdir({str(ran)!r})"})
    [change], _ = shop.change("restore", prefix, "--yes", "--python", series, **everywhere(theirs))
    assert (change["status"], change["code"]) == ("failed", "check-failed")
    assert "hello 1" in change["reason"]
    assert not ran.exists() and not prefix.exists()
    shop.apply("restore", prefix, "--python", series)
    assert shop.run(prefix / "bin/hello") == f"hello==1 {prefix}"


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_edits_modes_and_deletions_come_back_whatever_the_settings_say(shop, installer):
    files = HELLO | {f"ocr/{name}.py": name for name in ("a", "b", "c", "sub/d")}
    shop.machine.variables |= everywhere(publish(shop.home / "ours", files))
    prefix = made_by(shop, installer, "hello==1")
    package = prefix / SITE / "ocr"
    for name in "ab":
        (package / f"{name}.py").unlink()  # it may be a link into uv's cache
    write(package / "a.py", "patched").chmod(0o600)
    os.replace(shutil.copy(package / "c.py", package / "copy"), package / "c.py")
    for path in (package / "c.py", package / "sub", prefix, prefix / "bin/hello"):
        path.chmod(0o750)
    write(package / "models/tuned.bin", "mine")
    before, cache = lasting_contents(prefix), contents(shop.home / ".cache/uv/archive-v0")
    shop.apply("rm", prefix, "--now")
    pins, elsewhere = write(shop.home / "pins", "hello==2"), shop.home / "elsewhere"
    pips = f"user = 1\ntarget = {elsewhere}\nroot = {elsewhere}\nrequire-hashes = 1\n"
    pips += f"no-binary = :all:\nconstraint = {pins}\ndry-run = 1\n"
    write(shop.home / ".config/pip/pip.conf", f"[install]\n{pips}")
    uvs = f'constraint-dependencies = ["hello==2"]\n[pip]\ntarget = "{elsewhere}"\n'
    uvs += 'require-hashes = true\nno-binary = [":all:"]\n'
    uvs += f'index-url = "{shop.machine.variables.pop("UV_DEFAULT_INDEX")}"\n'
    write(shop.home / ".config/uv/uv.toml", uvs)
    variables = {"PIP_USER": "1", "UV_REQUIRE_HASHES": "1", "UV_OVERRIDE": str(pins)}
    shop.apply("restore", prefix, **variables, UV_LINK_MODE="symlink")
    assert lasting_contents(prefix) == before
    assert {each.stat().st_mode & 0o777 for each in (prefix, prefix / "bin/hello")} == {0o750}
    assert contents(shop.home / ".cache/uv/archive-v0") == cache
    assert not elsewhere.exists()


def test_a_package_that_the_user_replaced_with_a_link_is_not_followed(shop):
    shop.machine.variables |= everywhere(publish(shop.home / "ours", HELLO | {"ocr/a.py": ""}))
    prefix, mine = made_by(shop, "uv", "hello==1"), write(shop.home / "clone/a.py", "mine")
    shutil.rmtree(prefix / SITE / "ocr")
    (prefix / SITE / "ocr").symlink_to(mine.parent)
    shop.apply("rm", prefix, "--now")
    shop.apply("restore", prefix)
    assert (prefix / SITE / "ocr/a.py").samefile(mine)
    assert mine.read_text() == "mine"


def test_root_leaves_another_users_environment_theirs(shop):
    need(os.geteuid() == 0, "root")
    prefix = made_by(shop, "uv", "--link-mode=copy", "hello==1")
    shop.run("chown", "-hR", "4321:4321", prefix)
    shop.apply("rm", prefix, "--now", "--force")
    shop.apply("restore", prefix)
    assert {each.lstat().st_uid for each in (prefix, *prefix.rglob("*"))} == {4321}
    assert {each.lstat().st_uid for each in (shop.home / ".cache/uv").rglob("*")} == {0}


def test_another_python_gets_the_users_files(shop):
    prefix, _ = kinds.venv(shop)
    (patched := prefix / SITE / "plugin.py").unlink()
    write(patched, PROGRAM.format(label="'patched'"))
    write(prefix / "bin/backup", f"#!{prefix}/bin/python3.12\nimport plugin; plugin.main()")
    (prefix / "bin/backup").chmod(0o755)
    write(prefix / "bin/activate", (prefix / "bin/activate").read_text() + "export MINE=1\n")
    shop.apply("repair", prefix, "--python", shop.install_python("newer", "3.13"))
    shop.lose_python()
    assert shop.run(prefix / "bin/backup") == f"patched {prefix}"
    assert shop.run("bash", "-c", 'source "$0/bin/activate"; echo $MINE', prefix) == "1"
    assert not (prefix / "lib/python3.12").exists()


def test_a_compiled_package_is_compared_by_what_its_builds_share(shop):
    def publish_builds(index, code):
        page = write(index / "hello/index.html")
        links = ""
        for tag in ("cp312", "cp313"):
            files = {
                "hello/__init__.py": code,
                "hello/config.py": f"# {tag}",
                f"hello/{tag}.so": "",
            }
            wheel = write_wheel(page.parent, "hello", "1", files, f"{tag}-none-any")
            links += f'<a href="{wheel.name}">{wheel.name}</a>'
        write(page, links)
        return everywhere(index.as_uri())

    shop.machine.variables |= publish_builds(shop.home / "ours", HELLO["hello.py"])
    prefix, python = made_by(shop, "uv", "hello==1"), shop.install_python("newer", "3.13")
    theirs = publish_builds(shop.home / "theirs", "")
    [change], _ = shop.change("repair", prefix, "--python", python, "--yes", **theirs)
    assert (change["status"], change["code"]) == ("failed", "check-failed")
    shop.apply("repair", prefix, "--python", python)
    assert [each.name for each in prefix.glob("lib/*/*/hello/*.so")] == ["cp313.so"]


@pytest.mark.parametrize("is_locked", [True, False])
def test_a_source_is_built_only_if_a_lock_file_vouches_for_it(shop, is_locked):
    prefix, built = made_by(shop, "pip", "hello==1"), shop.home / "built"
    backend = f"{BACKEND}\ndef build_wheel(folder, *_, **__):\n    Path({str(built)!r}).touch()\n"
    backend += f"    return write_wheel(folder, 'hello', '1', {HELLO!r}).name\n"
    source = write(shop.home / "sources/hello/hello-1.tar.gz")
    with tarfile.open(source, "w:gz") as archive:
        project = PYPROJECT[PYPROJECT.index("[build-system]") :]
        for name, text in {"backend.py": backend, "pyproject.toml": project}.items():
            entry = tarfile.TarInfo(f"hello-1/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    index = listed(source.with_name("index.html"), source)
    if is_locked:
        digest = hashlib.sha256(source.read_bytes()).hexdigest()
        files = f'files = [{{file = "{source.name}", hash = "sha256:{digest}"}}]'
        write(shop.project / "poetry.lock", f'[[package]]\nname = "hello"\nversion = "1"\n{files}')
    shop.apply("rm", prefix, "--now")
    [change], _ = shop.change("restore", prefix, "--yes", **everywhere(index))
    assert (change["status"] == "done", built.exists()) == (is_locked, is_locked), change["reason"]


class Private(Quiet):
    def do_GET(self):
        if self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:s3cret').decode()}":
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        return self.end_headers()

    do_HEAD = do_GET


@pytest.mark.parametrize("tool", ["uv", "poetry", "pdm", "pipenv"])
def test_a_projects_private_index_is_used_even_if_its_lock_file_is_stale(shop, tool):
    publish(shop.home / "private", HELLO | {"ours.py": ""})
    with served(shop.home / "private", Private) as url:
        index = f'name = "ours"\nurl = "{url}"\n'
        project = PYPROJECT
        match tool:
            case "uv":
                project += f"[[tool.uv.index]]\n{index}"
                login = {"UV_INDEX_OURS_USERNAME": "me", "UV_INDEX_OURS_PASSWORD": "s3cret"}
                shop.machine.variables |= login
                install = ["uv", "sync", "--python", shop.python]
            case "poetry":
                project += f"[[tool.poetry.source]]\n{index}"
                shop.run("poetry", "config", "http-basic.ours", "me", "s3cret")
                install = ["poetry", "install"]
            case "pdm":
                project += f'[[tool.pdm.source]]\n{index}include_packages = ["hello"]\n'
                shop.run("pdm", "config", "pypi.ours.username", "me")
                shop.run("pdm", "config", "pypi.ours.password", "s3cret")
                install = ["pdm", "install", "--no-self"]
            case "pipenv":
                source = index.replace("://", "://me:${TOKEN}@") + "verify_ssl = false\n"
                write(shop.project / "Pipfile", f'[[source]]\n{source}[packages]\nhello = "==1"\n')
                shop.machine.variables |= {"TOKEN": "s3cret"}
                del shop.machine.variables["PIP_INDEX_URL"]
                install = ["pipenv", "install"]
        write(shop.project / "pyproject.toml", project)
        prefix = shop.project / ".venv"
        shop.run("virtualenv", "--python", shop.python, prefix)
        shop.run(*install)
        assert (prefix / SITE / "ours.py").exists()
        before = lasting_contents(prefix)
        shop.apply("rm", prefix, "--now")
        write(shop.project / "pyproject.toml", project.replace("hello==1", "plugin==2"))
        change = shop.apply("restore", prefix, PIP_INDEX_URL=shop.index)
    assert lasting_contents(prefix) == before
    assert "s3cret" not in json.dumps(change)


def test_a_receipt_with_no_files_is_installed_as_it_says(shop):
    prefix, _ = kinds.virtualenv(shop)
    before = shop.survey(prefix)
    shop.apply("rm", prefix, "--now")
    [stored] = shop.machine.folder.glob("state/receipts/*.json")
    receipt = json.loads(stored.read_text())
    for table in (receipt, *receipt["packages"]):
        for key in ("own", "deleted", "modes", "digest", "outline", "pure"):
            table.pop(key, None)
    write(stored, json.dumps(receipt))
    shutil.rmtree(shop.machine.folder / "state/trash-v1")
    assert "nothing can be compared" in shop.apply("restore", prefix)["warnings"][0]
    shop.assert_works(prefix, before)
    assert (prefix / "bin/activate_this.py").exists()


@pytest.mark.parametrize("tool", ["conda", "micromamba"])
def test_a_conda_archive_that_has_changed_is_not_installed(shop, caches, channel, tool):
    copy = shutil.copytree(caches / "channel", shop.home / "web/channel")
    shop.machine.variables["CONDA_PKGS_DIRS"] = str(shop.home / "pkgs")
    with served(copy.parent) as address:
        prefix, _ = kinds.conda(shop, f"{address}/channel", tool)
        shop.apply("rm", prefix, "--now")
        shutil.rmtree(shop.home / "pkgs")
        [archive] = copy.glob("*/hello-1-0.tar.bz2")
        archive.write_bytes(archive.with_name("hello-2-0.tar.bz2").read_bytes())
        [change], _ = shop.change("restore", prefix, "--yes")
    assert (change["status"], prefix.exists()) == ("failed", False)
    assert "hello" in change["reason"]


@pytest.mark.parametrize("has_micromamba", [True, False])
def test_a_pixi_environment_comes_back_though_its_lock_file_has_changed(
    shop, channel, has_micromamba
):
    prefix, _ = kinds.pixi(shop, channel)
    shop.apply("rm", prefix, "--now")
    shop.run("pixi", "add", "--no-install", "hello=2")
    if not has_micromamba:
        (shop.machine.bin / "micromamba").unlink()
        write(shop.home / ".pixi/config.toml", f'default-channels = ["{channel}"]')
    shop.apply("restore", prefix)
    assert shop.run(prefix / "bin/hello") == f"hello==1 {prefix}"
