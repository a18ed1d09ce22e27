"""The kernel spec manager: in a real server, and with the looking under the test's control."""

import json
import queue
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from jupyter_client import BlockingKernelClient
from jupyter_client.kernelspec import NoSuchKernel

import pyroost
from pyroost import jupyter
from tests.changing.support import package
from tests.choosing.support import HOSTILE_NAMES, real_venv
from tests.support.machine import eventually
from tests.support.trees import REAL_PYTHON, REAL_VERSION, link, script, series, venv, write

PATIENCE = 120
SITE = f"lib/python{series(REAL_VERSION)}/site-packages"
SHOW = """
import json, os, sys
json.dump([sys.prefix, dict(os.environ)], open(os.path.expanduser("~/shown"), "w"))
"""


def with_ipykernel(prefix):
    """It borrows the tests' own, since an install would take longer than all the rest."""
    write(prefix / SITE / "borrowed.pth", sysconfig.get_path("purelib") + "\n")
    package(prefix, "ipykernel")
    return prefix


class Server:
    """A real one, on a port of the loopback address that the system picks."""

    def __init__(self, machine):
        self.runtime = machine.folder / "runtime"
        self.log = machine.folder / "server.log"
        options = {
            "kernel_spec_manager_class": "pyroost.jupyter.KernelSpecManager",
            "root_dir": machine.workspace,
            "ip": "127.0.0.1",
            "port": 0,
            "allow_root": True,
        }
        words = [f"--ServerApp.{name}={value}" for name, value in options.items()]
        variables = {"JUPYTER_RUNTIME_DIR": str(self.runtime), "VIRTUAL_ENV": "/the/servers/own"}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "jupyter_server", *words],
                env=machine.variables | variables,
                cwd=machine.home,
                stdin=subprocess.DEVNULL,
                stderr=log,
            )

    def call(self, path, body=None):
        assert eventually(lambda: "Use Control-C" in self.log.read_text(), PATIENCE)
        about = json.loads(next(self.runtime.glob("jpserver-*.json")).read_text())
        request = Request(
            f"http://127.0.0.1:{about['port']}/api/{path}",
            body and json.dumps(body).encode(),
            {"Authorization": f"token {about['token']}"},
        )
        with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE) as reply:
            return json.load(reply)

    def kernels(self):
        """Their names, by prefix for ours."""
        specs = self.call("kernelspecs")["kernelspecs"]
        ours = {name: each["spec"]["metadata"].get("pyroost") for name, each in specs.items()}
        return {about["prefix"] if about else name: name for name, about in ours.items()}

    def run_in(self, name, code):
        kernel = self.call("kernels", {"name": name})
        client = BlockingKernelClient()
        client.load_connection_file(str(self.runtime / f"kernel-{kernel['id']}.json"))
        client.start_channels()
        try:
            reply = client.execute(code, reply=True, timeout=PATIENCE)
        finally:
            client.stop_channels()
        assert reply["content"]["status"] == "ok", reply


@pytest.fixture
def start_server(machine):
    servers = []
    yield lambda: servers.append(Server(machine)) or servers[-1]
    for server in servers:
        server.process.terminate()
        server.process.wait(PATIENCE)
        assert "Traceback" not in server.log.read_text()


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_server_offers_the_environments_and_starts_them_activated(machine, start_server):
    folder = machine.workspace
    app = with_ipykernel(real_venv(folder / HOSTILE_NAMES[0] / ".venv"))
    venv(folder / "without/.venv")
    with_ipykernel(venv(folder / "broken/.venv", "/gone/python3"))
    script(machine.bin / "python3", "exec /bin/sleep 600")  # it hides none of the others

    # conda's layout round a Python that starts.
    science = with_ipykernel(machine.home / ".conda/envs/science")
    write(science / "conda-meta/history")
    write(science / f"conda-meta/python-{REAL_VERSION}-h0_0_cpython.json", "{}")
    write(science / "conda-meta/state", json.dumps({"env_vars": {"PRICE": "$HOME"}}))
    write(science / "etc/conda/activate.d/a.sh", "export SOURCED=yes")
    for each in Path(sysconfig.get_path("stdlib")).iterdir():
        if each.name != "site-packages":
            link((science / SITE).parent / each.name, each)
    shutil.copy(REAL_PYTHON, link(science / "bin/python", "python3").with_name("python3"))

    server = start_server()
    assert eventually(lambda: len(server.kernels()) >= 3, PATIENCE), server.log.read_text()
    kernels = server.kernels()
    assert kernels.keys() == {"python3", str(app), str(science)}

    server.run_in(kernels[str(app)], SHOW)
    prefix, variables = json.loads((machine.home / "shown").read_text())
    assert prefix == variables["VIRTUAL_ENV"] == str(app)
    assert variables["PATH"].startswith(f"{app}/bin:")
    server.run_in(kernels[str(science)], SHOW)
    prefix, variables = json.loads((machine.home / "shown").read_text())
    assert prefix == str(science)
    shown = [variables.get(name) for name in ("CONDA_PREFIX", "PRICE", "SOURCED", "VIRTUAL_ENV")]
    assert shown == [str(science), "$HOME", "yes", None]


def record(name):
    prefix = f"/{name}"
    return pyroost.Environment(id=name * 8, name=name, prefix=prefix, executable=f"{prefix}/python")


def answer(*names, complete=True):
    return SimpleNamespace(environments=[*map(record, names)], complete=complete, managers=())


@pytest.fixture
def looks(monkeypatch):
    """Each look waits for the test to give it an answer."""
    answers = queue.Queue()

    def look(*_, **__):
        if isinstance(given := answers.get(timeout=PATIENCE), Exception):
            raise given
        return given

    monkeypatch.setattr(jupyter, "_with_ipykernel", look)
    return answers


def manager_in(folder, **options):
    return jupyter.KernelSpecManager(
        kernel_dirs=[str(folder)], ensure_native_kernel=False, **options
    )


def ended(manager):
    manager._looking.join(PATIENCE)
    return manager


def test_a_look_that_is_late_holds_no_call_and_is_used_when_it_ends(tmp_path, looks):
    write(tmp_path / "installed/kernel.json", '{"argv": ["r"], "display_name": "R"}')
    manager = manager_in(tmp_path, deadline=0.01)
    assert manager.get_all_specs().keys() == {"installed"}
    manager.deadline = 600  # a call that joins the look gets no time of its own
    with pytest.raises(NoSuchKernel):
        manager.get_kernel_spec("pyroost-a-aaaaaaaa")
    looks.put(answer("a"))
    assert ended(manager).get_kernel_spec("pyroost-a-aaaaaaaa").display_name == "a"


def test_a_quick_look_that_falls_short_drops_nothing_until_the_patient_one_ends(tmp_path, looks):
    manager = manager_in(tmp_path, deadline=PATIENCE)
    looks.put(answer("a"))
    assert manager.find_kernel_specs().keys() == {"pyroost-a-aaaaaaaa"}
    looks.put(answer("b", complete=False))
    ended(manager).find_kernel_specs()
    both = {"pyroost-a-aaaaaaaa", "pyroost-b-bbbbbbbb"}
    assert eventually(lambda: manager.find_kernel_specs().keys() == both, PATIENCE)
    looks.put(answer("b", complete=False))
    ended(manager)
    looks.put(pyroost.PyroostError("the settings are broken"))
    assert manager.find_kernel_specs().keys() == {"pyroost-b-bbbbbbbb"}


def test_once_there_is_an_answer_no_call_waits_for_a_look(tmp_path, looks):
    manager = manager_in(tmp_path, deadline=PATIENCE)
    looks.put(answer("a"))
    manager.find_kernel_specs()
    assert ended(manager).find_kernel_specs().keys() == {"pyroost-a-aaaaaaaa"}
    with pytest.raises(NoSuchKernel):
        manager.get_kernel_spec("pyroost-b-bbbbbbbb")
    assert manager._looking.is_alive()
    looks.put(answer("b"))
    assert ended(manager).get_kernel_spec("pyroost-b-bbbbbbbb").display_name == "b"


def test_the_allowed_kernels_bind_ours_and_ours_cannot_be_removed(tmp_path, looks):
    manager = manager_in(tmp_path, deadline=PATIENCE, allowed_kernelspecs={"pyroost-a-aaaaaaaa"})
    manager._resources = str(write(tmp_path / "logos/logo-32x32.png").parent)
    looks.put(answer("a", "b"))
    assert manager.get_all_specs().keys() == {"pyroost-a-aaaaaaaa"}
    with pytest.raises(NoSuchKernel):
        manager.get_kernel_spec("pyroost-b-bbbbbbbb")
    with pytest.raises(ValueError, match="is not installed"):
        manager.remove_kernel_spec("pyroost-a-aaaaaaaa")
    assert (tmp_path / "logos").exists()
