"""A finder that does as its script says. The ``finder`` fixture installs both.

The script maps ``server``, ``configure``, ``refresh``, ``resolve``, ``find`` and
``resolve_command`` to a misbehaviour, and ``records`` and ``answer`` to what it reports.
Everything that it is asked goes in a journal.
"""

import json
import os
import subprocess
import sys
import time

FOLDER = os.path.dirname(os.path.abspath(sys.argv[0]))


def script():
    with open(os.path.join(FOLDER, "script.json")) as file:
        return json.load(file)


def note(event, detail=None):
    with open(os.path.join(FOLDER, "journal"), "a") as file:
        file.write(json.dumps({"event": event, "detail": detail, "pid": os.getpid()}) + "\n")


def framed(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def write(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def misbehave(stage):
    for fault in script().get(stage, "").split():
        match fault:
            case "slow":
                time.sleep(0.5)
            case "mute":
                time.sleep(600)
            case "crash":
                sys.exit("the fake finder crashed")
            case "daemonize":  # in a session of its own, holding the output open
                command = [sys.executable, "-c", "import os, time; os.fork() or time.sleep(600)"]
                subprocess.run(command, start_new_session=True, check=True)
            case "close":
                os.close(1)
            case "garbage":
                write(b"\xff\x00 not a header\r\n\r\n")
            case "unframed":
                write(b'{"id": 0, "result": null}\n')
            case "bad-json":
                write(b"Content-Length: 3\r\n\r\n{]}")
            case "huge":
                write(b"Content-Length: 99999999999\r\n\r\n")
            case "noisy":
                sys.stderr.write("noise\n" * 100_000)
            case "flood-records":
                flood(1, framed(method="environment", params={"prefix": "/flood"}))
            case "flood-logs":
                flood(1, framed(method="log", params={"message": "x" * 4000}))
            case "flood-values":
                flood(1, framed(method="environment", params=[[]] * 1000))
            case "flood-errors":
                flood(2, b"noise\n")


def flood(descriptor, data):
    with open(descriptor, "wb", closefd=False) as stream:
        while True:
            stream.write(data * 1000)


def records():
    text = json.dumps(script().get("records", []))
    return json.loads(text.replace("$WHO", os.environ.get("WHO", "")))


def serve():
    while header := sys.stdin.buffer.readline():
        sys.stdin.buffer.readline()
        request = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
        method, params = request["method"], request["params"]
        note(method, params)
        if method == "$/cancelRequest":
            write(framed(id=params["id"], error={"code": -32800, "message": "cancelled"}))
            continue
        for record in records() if method == "refresh" else ():
            write(framed(method="environment", params=record))
        misbehave(method)
        if script().get(method) != "until-cancelled":
            result = script().get("answer") if method == "resolve" else None
            write(framed(id=request["id"], result=result))
    time.sleep(600)  # like PET, it outlives its input


def main():
    stage = sys.argv[1].replace("resolve", "resolve_command")
    note(stage, {"words": sys.argv[2:], "cwd": os.getcwd()})
    misbehave(stage)
    if stage == "server":
        serve()
    listing = {"managers": [], "environments": records()}
    write(json.dumps(listing if stage == "find" else script().get("answer")).encode())
    sys.exit(script().get("status", 0))


if __name__ == "__main__":
    main()
