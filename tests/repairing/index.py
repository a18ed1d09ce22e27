"""A package index of tiny wheels on this machine, so that real tools install in a moment."""

import base64
import hashlib
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.trees import write

PINS = ("hello==1", "plugin==1")
"""What tests install. The index also has a version 2 of each, for a lost pin to show."""
PROGRAM = "import sys\ndef main():\n    print({label}, sys.prefix)\n"


def write_wheel(folder, name, version, files, tag="py3-none-any"):
    """A wheel of ``files``, with a command ``name`` that calls ``name.main``."""
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    record = f"{info}/RECORD,,\n"
    for path, text in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=")
        record += f"{path},sha256={digest.decode()},{len(text.encode())}\n"
    wheel = Path(folder, f"{name}-{version}-{tag}.whl")
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in (files | {f"{info}/RECORD": record}).items():
            archive.writestr(path, text)
    return wheel


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """Yields the address of an index that has ``hello`` and ``plugin``."""
    for name in ("hello", "plugin"):
        page = write(folder / "simple" / name / "index.html")
        for version in "12":
            program = PROGRAM.format(label=repr(f"{name}=={version}"))
            wheel = write_wheel(page.parent, name, version, {f"{name}.py": program})
            digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
            with page.open("a") as links:
                links.write(f'<a href="{wheel.name}#sha256={digest}">{wheel.name}</a>\n')
    with served(folder) as address:
        yield f"{address}/simple"


@contextmanager
def served(folder, handler=Quiet):
    """Yields the address of a folder's files."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
