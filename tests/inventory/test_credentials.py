"""No token reaches a receipt, a plan or a list of packages, and what is public stays whole."""

import json
import random
import string
import subprocess
import uuid

import pytest

from pyroost.features.packages import all_packages
from pyroost.features.remove.receipts import make_receipt
from pyroost.locators.model.credentials import scrubbed, without_credentials
from pyroost.supervision import wire
from tests.inventory.support import LIBRARY, dist_info, isolated_venv
from tests.support.inprocess import call, context_for, identified
from tests.support.needs import program
from tests.support.trees import installation, script, write

HOST = "https://host.example"
COMMIT = "3f786850e387550fdab836ed7e6dc881de23001b"
PLACES = (
    *("https://{}@host.example/a", "https://me:{}@host.example/a", "https://me:a/{}@host.example"),
    *("https://me%40x:{}%40host.example/a", "git+ssh://{}@host.example/a.git", "{}@host:me/a.git"),
    *(HOST + "/a?jwt={}", HOST + "/a?ref=1&pwd={}", HOST + "/a?{}", HOST + "/a#x={}"),
    *(HOST + "/{}/simple", HOST + "/a/b/{}", HOST + "/t/{}/main", HOST + "/a;session={}/b"),
    *(HOST + "/https://me:{}@inner.example/a", "https://pypi.fury.io/{}/me/"),
    *("https://dl.cloudsmith.io/{}/me/a/python/", "https://packagecloud.io/priv/{}/me/a/pypi"),
)


def token(chance):
    def draw(length, alphabet=string.ascii_letters + string.digits):
        return "".join(chance.choices(alphabet, k=length))

    return chance.choice(
        [
            *(draw(20), draw(32, "0123456789abcdef"), draw(40, "0123456789abcdef")),
            *("ghp_" + draw(36), "glpat-" + draw(20), "AKCp8" + draw(68), f"{draw(6)}-{draw(20)}"),
            f"eyJ{draw(17)}.{draw(40)}.{draw(43)}",
            draw(32, string.ascii_letters + string.digits + "-_"),
            str(uuid.UUID(int=chance.getrandbits(128))),
        ]
    )


def test_every_form_of_token_is_taken_from_every_place():
    chance = random.Random(0)
    for place in PLACES * 50:
        secret = token(chance)
        kept = without_credentials(place.format(secret))
        assert secret[-8:] not in kept and without_credentials(kept) == kept
        assert scrubbed(f"specs: ['{place.format(secret)}', 'b']") == f"specs: ['{kept}', 'b']"


@pytest.mark.parametrize(
    "url",
    [
        f"{HOST}/packages/d9/5a/{COMMIT}{COMMIT[:20]}/six-1.16.0-py2.py3-none-any.whl",
        f"{HOST}/whl/cu121/torch-2.1.0%2Bgit{COMMIT[:20]}-cp311-cp311-linux_x86_64.whl#sha256=ff",
        f"{HOST}/me/a/archive/{COMMIT}.tar.gz",
        f"{HOST}/me/a/releases/download/v2.5.8%2Bcu122Torch2.3cxx11abiFALSE/a-1.zip",
        f"{HOST}:8443/MyCompanyPythonTools/cu121-torch2.1-py311-cxx11abi/simple/",
        f"{HOST}/source/t/tox/tox-4.0.tar.gz",
        f"{HOST}/api/archive.zip?sha={COMMIT}",
        f"git+{HOST}:8443/me/a.git@{COMMIT}#egg=a&subdirectory=lib/a",
        f"{HOST}/conda-forge/linux-64/libstdcxx-ng-13.2.0-h7e041cc_5.conda",
        f"file:///nix/store/{COMMIT}/a",
        "https://dl.cloudsmith.io/public/me/a/python/simple/",
        "git@host.example:me/a.git",
    ],
)
def test_what_is_public_stays(url):
    assert without_credentials(url) == url
    assert scrubbed(f'url = "{url}"') == f'url = "{url}"'


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("pip --proxy me:secret@proxy:80 a", "pip --proxy proxy:80 a"),
        ("a --password secret --token=secret -v", "a --password **** --token=**** -v"),
        ('["--App.token",\n "secret", "b"]', '["--App.token",\n "****", "b"]'),
        (f"-c t/ab-{uuid.UUID(int=7)}/main", "-c main"),
        (f"{HOST}/a?k=secret,{HOST}/b", f"{HOST}/a,{HOST}/b"),
        ("home = /opt/python@3.12/bin\nme@host.example cpython@3.12", None),
    ],
)
def test_a_recorded_command_loses_only_its_secrets(text, kept):
    assert scrubbed(text) == (kept or text)


def plant(prefix, base, chance):
    """An environment with a token in each place of each file. Returns the tokens."""
    secrets = []

    def urls():
        secrets.extend(token(chance) for _ in PLACES)
        return [
            place.format(each) for place, each in zip(PLACES, secrets[-len(PLACES) :], strict=True)
        ]

    isolated_venv(prefix, base, command="virtualenv --index-url " + " ".join(urls()))
    for number, url in enumerate(urls()):
        kind = {"archive_info": {}} if url.startswith("http") else {"vcs_info": {"vcs": "git"}}
        dist_info(prefix / LIBRARY, f"p{number}", "1", {"url": url, **kind})
    arguments = [f"--extra-index-url={url}" for url in urls()]
    write(prefix / "pipx_metadata.json", json.dumps({"main_package": {"pip_args": arguments}}))
    write(prefix / "uv-receipt.toml", f"[tool.options]\nextra-index-url = {urls()}\n")
    return secrets, urls


def test_no_token_reaches_a_receipt(tmp_path):
    for seed in range(5):
        prefix, context = tmp_path / str(seed), context_for(tmp_path)
        secrets, urls = plant(prefix, installation(tmp_path / f"base{seed}"), random.Random(seed))
        write(prefix / "conda-meta/history", f"# cmd: conda create -c {' -c '.join(urls())}\n")
        receipt = wire.encode(call(make_receipt, identified(prefix, context), context)).decode()
        assert "host.example" in receipt
        assert [each for each in secrets if each[-8:] in receipt] == []


@pytest.mark.slow
def test_no_token_reaches_a_plan_or_a_list_of_packages(machine):
    prefix = machine.home / ".local/share/uv/tools/p0"
    secrets, _ = plant(prefix, machine.folder / "gone/bin/python3.12", random.Random(1))
    python = installation(machine.folder / "python")
    (prefix / "pipx_metadata.json").unlink()
    script(machine.bin / "uv", "exit 1")
    for words in (
        ("packages", prefix, "--freeze"),
        ("packages", prefix, "--json"),
        ("repair", prefix, "--python", python, "--dry-run", "--json"),
    ):
        done = machine.run(*words, "--deadline=50")
        assert ("host.example" if words[0] == "packages" else "planned") in done.stdout, done.stderr
        assert [each for each in secrets if each[-8:] in done.stdout + done.stderr] == []


def test_an_scp_style_origin_gets_a_scheme(tmp_path):
    origin = {"url": "git@host.example:me/a.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    dist_info(isolated_venv(tmp_path / "env") / LIBRARY, "a", "1", origin)
    context = context_for(tmp_path)
    [package] = call(all_packages, context, identified(tmp_path / "env", context)).packages
    assert package.url == "git+ssh://git@host.example/me/a.git@abc"


@pytest.mark.slow
def test_an_editable_clone_is_frozen_as_its_remote_and_commit(machine):
    prefix = isolated_venv(machine.workspace / ".venv")
    inner = write(prefix / "src/a/lib/setup.py").parent
    dist_info(prefix / LIBRARY, "a", "1", {"url": inner.as_uri(), "dir_info": {"editable": True}})

    def git(*words):
        command = [program("git"), "-c", "user.name=a", "-c", "user.email=a@host.example", *words]
        return subprocess.check_output(command, cwd=inner.parent, env=machine.variables, text=True)

    git("init")
    git("remote", "add", "origin", "https://me:secret@host.example/a.git")
    git("commit", "--allow-empty", "-m", "First")
    line = f"-e git+{HOST}/a.git@{git('rev-parse', 'HEAD').strip()}#egg=a&subdirectory=lib\n"
    for change in (["status"], ["pack-refs", "--all"], ["checkout", "--detach"]):
        git(*change)
        assert machine.run("packages", prefix, "--freeze", "--deadline=50").stdout == line
