"""List a folder's environments through the daemon, with the standard library alone.

pyroost daemon start
python socket_client.py ~/code
"""

import json
import os
import socket
import struct
import sys
from typing import Any, BinaryIO

DEADLINE = 10


def socket_path() -> str:
    if named := os.environ.get("PYROOST_SOCKET"):
        return named
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        return f"{runtime}/pyroost/pyroost.sock"
    return f"/tmp/pyroost-{os.getuid()}/pyroost.sock"


def listening_user(connection: socket.socket) -> int:
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    else:  # LOCAL_PEERCRED, whose second field is the user too
        credentials = connection.getsockopt(0, 1, 128)
    return int(struct.unpack_from("II", credentials)[1])


def receive(stream: BinaryIO) -> Any:
    length = None
    while line := stream.readline().strip():
        name, _, value = line.partition(b":")
        if name.lower() == b"content-length":
            length = int(value)
    if length is None:
        raise ConnectionError("it hung up")
    return json.loads(stream.read(length))


def refresh(folders: list[str]) -> Any:
    params = {
        "variables": dict(os.environ),  # the daemon answers for our PATH, not its own
        "cwd": os.getcwd(),
        "workspaces": folders,
        "deadline": DEADLINE,
        "progress": "managers",
    }
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "refresh", "params": params}).encode()
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
        connection.settimeout(DEADLINE + 1)
        connection.connect(socket_path())
        if listening_user(connection) != os.geteuid():  # variables may hold secrets
            raise PermissionError("the socket belongs to another user")
        connection.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        while "method" in (message := receive(stream)):
            settled = message["params"]["progress"]["settled"]
            print(f"{settled['name']}: {settled['status']}", file=sys.stderr)
    return message


def main() -> int | str:
    try:
        response = refresh(sys.argv[1:])
    except OSError as error:
        return f"cannot use the daemon on {socket_path()}: {error}"
    if "error" in response:
        return str(response["error"]["message"])
    for environment in response["result"]["environments"]:
        print(environment["kind"], environment["version"], ascii(environment["executable"]))
    return 0 if response["result"]["complete"] else 3


if __name__ == "__main__":
    sys.exit(main())
