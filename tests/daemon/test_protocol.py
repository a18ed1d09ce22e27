"""The real daemon, over its socket."""

import shutil
import time

import pytest

from tests.daemon.wire import Sleeper, framed
from tests.support.machine import eventually
from tests.support.trees import installation, venv


def prefixes(machine, records):
    return sorted(each["prefix"] for each in machine.own(records))


def test_200_clients_at_once_each_get_their_own_answer(machine, daemon):
    """Each of 40 contexts, more than are remembered, has five callers."""
    contexts = []
    for number in range(40):
        project = venv(machine.workspace / str(number) / ".venv")
        on_path = installation(machine.folder / f"py{number}").parent
        variables = machine.variables | {"PATH": str(on_path)}
        params = daemon.params(variables=variables, workspaces=[str(project.parent)])
        contexts.append((params, [str(on_path.parent), str(project)]))
    callers = [(daemon.connect(), *contexts[number % 40]) for number in range(200)]
    for wire, params, _ in callers:
        wire.request("refresh", params)
    for wire, _, expected in callers:
        report = wire.response()["result"]
        assert report["complete"], report["managers"]
        assert prefixes(machine, report["environments"]) == expected
    status = daemon.status()
    assert status["contexts"] == status["limits"]["contexts_remembered"]


def test_healthy_records_stream_while_an_interpreter_hangs(machine, daemon):
    expected, sleeper, wire = venv(machine.workspace / ".venv"), Sleeper(machine), daemon.connect()
    params = daemon.params(workspaces=[str(machine.workspace)], progress="environments")
    id = wire.request("refresh", params)
    while True:
        message = wire.receive()
        assert (message["method"], message["params"]["id"]) == ("progress", id)
        if str(expected) in prefixes(machine, message["params"]["progress"]["environments"]):
            break
    sleeper.started()
    status = daemon.status()
    assert [each["method"] for each in status["requests"]] == ["refresh"]
    assert any(each["running"] for each in status["managers"])

    wire.cancel(id)
    assert wire.response()["error"]["code"] == -32800
    assert sleeper.ended() and eventually(daemon.is_at_rest, 20)


def test_a_client_that_disconnects_has_its_work_ended(machine, daemon):
    sleeper, wire = Sleeper(machine), daemon.connect()
    wire.request("refresh", daemon.params())
    sleeper.started()
    wire.close()
    assert sleeper.ended() and eventually(daemon.is_at_rest, 20)


def test_a_subscriber_hears_of_changes_and_polling_ends_with_it(machine, daemon):
    def scans():
        return sum(s["count"] for m in daemon.status()["managers"] for s in m["stages"])

    old, wire = venv(machine.workspace / "a/.venv"), daemon.connect()
    params = daemon.params(workspaces=[str(machine.workspace)], watch=True)
    id = wire.request("subscribe", params)
    changes = [wire.next_change()]
    assert changes[0]["type"] == "snapshot"

    def hear(kind, prefix):
        while changes[-1]["type"] != kind or changes[-1]["environment"]["prefix"] != str(prefix):
            changes.append(wire.next_change())

    if not machine.own(changes[0]["environments"]):  # the first look was slow
        hear("add", old)
    hear("add", venv(machine.workspace / "b/.venv"))
    shutil.rmtree(old)
    hear("remove", old)
    numbers = [each["sequence"] for each in changes]
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))

    wire.cancel(id)
    assert wire.response()["error"]["code"] == -32800

    def is_quiet():
        before = scans()
        time.sleep(1.5)
        return scans() == before

    assert eventually(is_quiet, 20)  # a new daemon may take one more look at its own socket


def test_a_subscriber_that_does_not_watch_hears_what_other_calls_find(machine, daemon):
    params, wire = daemon.params(workspaces=[str(machine.workspace)]), daemon.connect()
    wire.request("subscribe", params)
    while (message := wire.receive())["method"] != "coverage":
        pass
    assert message["params"]["coverage"]["complete"]
    new = venv(machine.workspace / ".venv")
    daemon.connect().call("refresh", params)
    while (change := wire.next_change())["type"] != "add":
        pass
    assert change["environment"]["prefix"] == str(new)
    known = daemon.connect().call("environments", params)["environments"]
    assert prefixes(machine, known) == [str(new)]


def test_a_wrong_request_is_named_and_the_connection_lasts(daemon):
    wire = daemon.connect()
    for method, params, code, words in [
        ("frobnicate", {}, -32601, "frobnicate"),
        ("refresh", {}, -32602, "`variables` is required"),
        ("refresh", ["by", "position"], -32602, "object"),
        ("refresh", daemon.params(colour=1), -32602, "colour"),
        ("refresh", daemon.params(**{"caf\udce9": 1}), -32602, ""),
        ("refresh", daemon.params(deadline=0), -32602, "deadline"),
        ("refresh", daemon.params(cwd="here"), -32602, "cwd"),
        ("refresh", daemon.params(python="three"), -32002, "three"),
        ("resolve", daemon.params(path="/no/such/python"), -32000, "does not exist"),
        ("resolve", daemon.params(path="/a\0b"), -32602, "NUL"),
        ("refresh", daemon.params(workspaces=["/a\0b"]), -32602, "NUL"),
        ("status", {"verbose": True}, -32602, "verbose"),
    ]:
        error = wire.error(method, params)
        assert error["code"] == code and words in error["message"], (params, error)
    for body, code in [(b"{", -32700), (b"[" * 100_000, -32600), (b"[]", -32600)]:
        wire.write(framed(body))
        assert wire.response()["error"]["code"] == code
    assert wire.call("refresh", daemon.params())["complete"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "no valid Content-Length"),
        (b'{"id": 1, "method": "hello"}', "starts with a Content-Length header"),
        (b"Content-Length: 2\n\n{}", "each ending in CR LF"),
        (b"Content-Length: 1048577\r\n\r\n", "at most 1048576 bytes"),
    ],
)
def test_a_stream_that_cannot_be_read_is_refused_and_closed(daemon, data, words):
    wire = daemon.connect()
    wire.write(data)
    assert words in wire.response()["error"]["message"]
    assert wire.receive() is None


def test_clients_that_stall_or_never_read_harm_no_other(machine, daemon):
    for number in range(50):
        venv(machine.workspace / str(number))
    params = daemon.params(workspaces=[str(machine.workspace)])
    daemon.connect().write(b"Content-Length: 100\r\n\r\n{")
    deaf = daemon.connect()
    for _ in range(60):
        deaf.request("refresh", params | {"progress": "environments"})
    report = daemon.connect().call("refresh", params)
    assert report["complete"] and len(machine.own(report["environments"])) == 50
    deaf.close()
    assert eventually(daemon.is_at_rest, 60)


def test_a_connection_past_the_limit_is_refused_and_commands_work_alone(machine, daemon):
    most = daemon.status()["limits"]["connections"]
    wires = [daemon.connect()]
    assert eventually(lambda: wires[0].call("status")["connections"] == 1, 60)
    wires += [daemon.connect() for _ in range(most - 1)]
    error = daemon.connect().response()["error"]
    assert error["code"] == -32001 and f"at most {most} connections" in error["message"]
    assert wires[-1].call("status")["connections"] == most
    assert machine.report()[0]["served_by"] == "local"
    assert machine.run("daemon", "stop").returncode == 0
    assert daemon.process.poll() == 0
