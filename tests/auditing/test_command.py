"""``pyroost audit``, with advisories from a file or from a server of the test's own."""

import base64
import os
import pty
import ssl
import subprocess
import termios
import threading
from contextlib import suppress

import pytest

import pyroost
from tests.auditing.support import advisory, audited, write_database
from tests.inventory.support import LIBRARY, age, isolated_venv, venv_with
from tests.repairing.index import Quiet, served
from tests.support.needs import program
from tests.support.trees import REAL_VERSION, installation, write

pytestmark = pytest.mark.slow

OLD = advisory("PYSEC-1", "aged", fixed="2", aliases=["CVE-1"], summary="\x1b]0;x\x07 [red]")
EVIL = advisory("MAL-1", "evil", versions=["1"])


@pytest.fixture
def env(machine):
    python = installation(machine.folder / "python", REAL_VERSION)
    prefix = isolated_venv(machine.workspace / ".venv", python)
    write(prefix / LIBRARY / "aged-1.dist-info/METADATA", "Name: aged\nVersion: 1\n")
    write(prefix / LIBRARY / "aged-1.dist-info/RECORD", "aged.py,sha256=x,1\n")
    write(prefix / LIBRARY / "aged.py")
    return prefix


def test_a_fresh_copy_of_old_records_is_as_old_as_they_are(machine):
    dates = ("2021-03-04T05:06:07Z", "2024-10-01T02:03:04.123456789Z")
    records = [advisory(f"X-{n}", "a", versions=["1"], modified=d) for n, d in enumerate(dates)]
    database = write_database(machine.folder / "all.zip", *records)
    report, _ = audited(machine, "--db", database, "--env", isolated_venv(machine.folder / "env"))
    assert report["database"]["date"] == "2024-10-01T02:03:04+00:00"


def test_malware_comes_first_and_nothing_is_run_or_counted_as_use(machine, env):
    db = write_database(machine.folder / "all.zip", OLD, EVIL)
    poisoned = venv_with(machine.workspace / "z/.venv", evil="1", aged="1")
    hook = write(poisoned / LIBRARY / "x.pth", f"import os; os.mkdir('{machine.folder}/ran')")
    age(machine.workspace, 100)
    traces = [hook, hook.parent, env / LIBRARY, env / LIBRARY / "aged.py"]
    before = [path.stat().st_atime for path in traces]
    done = machine.run("audit", machine.workspace, "--db", db, "--files")
    headings = [line for line in done.stdout.splitlines() if line[:1].islower()]
    assert headings[:2] == ["malicious  evil", "vulnerable  aged"]
    assert done.returncode == 1 and "altered  aged" in headings and str(hook) in done.stdout
    assert done.stdout.count("PYSEC-1") == 1 and r"\x1b]0;x\x07 [red]" in done.stdout
    assert not (machine.folder / "ran").exists()
    assert [path.stat().st_atime for path in traces] == before


def test_packages_that_start_up_code_may_add_leave_it_incomplete(machine, env):
    db = write_database(machine.folder / "all.zip", EVIL)
    hidden = venv_with(machine.folder / "hidden", evil="1") / LIBRARY
    write(env / LIBRARY / "more.py", f"getattr(__import__('sys'), 'path').append({str(hidden)!r})")
    hook = write(env / LIBRARY / "more.pth", "import more")
    report, done = audited(machine, "--env", env, "--db", db)
    assert not report["complete"] and f"{hook} runs code that may add packages" in done.stderr


def test_a_terminal_gets_wrapped_prose_and_whole_commands_with_a_tilde(machine):
    wordy = advisory("MAL-1", "evil", versions=["1"], summary="It steals keys. " * 9)
    db = write_database(machine.folder / "all.zip", wordy)
    name = "long-" * 10
    python = installation(machine.folder / "python", REAL_VERSION)
    env = isolated_venv(machine.home / name, python)
    write(env / LIBRARY / "evil-1.dist-info/METADATA", "Name: evil\nVersion: 1\n")
    terminal, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 60))
    command = machine.command("audit", "--env", env, "--db", db)
    subprocess.run(command, env=machine.variables | {"TERM": "dumb"}, stdout=device, timeout=60)
    lines = os.read(terminal, 1 << 16).decode().splitlines()
    os.close(terminal)
    os.close(device)
    assert [line for line in lines if len(line) > 60] == [f"      remedy: pyroost rm ~/{name}"]
    assert f"    ~/{name}" in lines and " ".join(lines).count("steals") == 9


def test_the_settings_the_exit_status_and_a_file_that_changes(machine, env):
    settings = machine.home / ".config/pyroost/config.toml"
    write(settings, 'advisories = "all.zip"\nignore_advisories = ["cve-1"]')
    done = machine.run("audit", "--env", env)
    assert done.returncode == 1 and "all.zip, does not exist" in done.stderr

    write_database(settings.with_name("all.zip"), OLD)
    assert machine.run("audit", "--env", env).returncode == 0

    write_database(settings.with_name("all.zip"), OLD, "not a record")
    report, done = audited(machine, "--env", env)
    assert (done.returncode, report["complete"], report["findings"]) == (3, False, [])


def test_the_api_and_a_damaged_copy(machine, env):
    db = write_database(machine.folder / "all.zip", OLD)
    first = pyroost.audit(environment=env, db=db, variables=machine.variables)
    assert [(each.id, each.fixed) for each in first.findings] == [("PYSEC-1", "2")]
    (copy,) = machine.cache.glob("advisories-v1/*")
    copy.write_bytes(copy.read_bytes().replace(b"aged", b"agex"))
    assert pyroost.audit(environment=env, db=db, variables=machine.variables) == first


class Server:
    """Answers every request as ``mode`` says, and keeps each one's path and headers."""

    def __init__(self, body):
        self.mode, self.requests, self.over = "whole", [], threading.Event()
        server = self

        class Handler(Quiet):
            def do_GET(self):
                server.requests.append((self.path, self.headers))
                self.send_response(503 if server.mode == "down" else 200)
                self.send_header("Content-Length", 1 << 40 if server.mode == "huge" else len(body))
                self.end_headers()
                self.wfile.write(body if server.mode == "whole" else body[:-30])
                if server.mode == "stalled":
                    server.over.wait()

        self.handler = Handler


@pytest.fixture
def server(machine):
    server = Server(write_database(machine.folder / "all.zip", OLD).read_bytes())
    with served(machine.folder, server.handler) as server.address:
        yield server
        server.over.set()


def test_a_download_is_kept_for_a_day_and_outlives_every_failure(machine, env, server):
    options = ("--env", env, "--db", server.address.replace("//", "//me:s3cret@") + "/all.zip")
    done = machine.run("audit", *options, "--offline")
    assert done.returncode == 1 and "nothing was downloaded" in done.stderr
    server.mode = "down"
    done = machine.run("audit", *options)
    assert (done.returncode, done.stdout) == (1, "") and "503" in done.stderr

    server.mode, server.requests = "whole", []
    report, _ = audited(machine, *options)
    assert audited(machine, *options)[0] == report
    ((_, headers),) = server.requests
    assert headers["Authorization"] == "Basic " + base64.b64encode(b"me:s3cret").decode()

    (copy,) = machine.cache.glob("advisories-v1/*")
    date = report["database"]["date"].encode()  # whole, since the port may hold the year's digits
    copy.write_bytes(copy.read_bytes().replace(date, b"2020" + date[4:], 1))
    kept = copy.read_bytes()
    assert " days old" in machine.run("audit", *options, "--offline").stdout
    assert len(server.requests) == 1 and b"s3cret" not in kept
    for server.mode, cause in (("cut", "not a whole zip"), ("huge", "larger than")):
        stale, done = audited(machine, *options)
        assert cause in stale["warnings"][0] and "s3cret" not in done.stdout + done.stderr
        assert stale["findings"] == report["findings"]
    server.mode = "stalled"
    stale, _ = audited(machine, *options, "--deadline", "5")
    assert "the deadline came" in stale["warnings"][0] and stale["findings"] == report["findings"]
    assert [each.read_bytes() for each in copy.parent.iterdir()] == [kept]


def test_the_download_goes_through_the_users_proxy(machine, env, server):
    address = server.address + "/all.zip"  # only a proxy is asked for a whole address
    report, _ = audited(
        machine, "--env", env, "--db", address, variables={"http_proxy": server.address}
    )
    assert report["findings"] and [path for path, _ in server.requests] == [address]


def test_the_download_trusts_the_users_certificates_and_no_others(machine, env, server):
    key, certificate = machine.folder / "key.pem", machine.folder / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-keyout", key, "-out", certificate, "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([program("openssl"), *request.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    class Encrypted(server.handler):
        def handle(self):
            with suppress(OSError), tls.wrap_socket(self.request, server_side=True) as self.request:
                self.setup()
                super().handle()

    with served(machine.folder, Encrypted) as address:
        options = ("--env", env, "--db", address.replace("http", "https"))
        assert "CERTIFICATE_VERIFY_FAILED" in machine.run("audit", *options).stderr
        assert audited(machine, *options, variables={"SSL_CERT_FILE": certificate})[0]["findings"]


def test_what_is_no_database_is_refused_by_name(machine, env):
    text = write(machine.folder / "all.json", "{}")
    faults = {text: "not a whole zip", machine.folder: "is not a file", "http://[": "Invalid IPv6"}
    for db, fault in faults.items():
        done = machine.run("audit", "--env", env, "--db", db)
        assert (done.returncode, done.stdout) == (1, "") and fault in done.stderr
