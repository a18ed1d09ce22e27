"""The kept copy of the advisories: whether it is current, and how it is made anew.

A copy is one file in the cache folder: a line of JSON that describes it, and then its index. Only
the change actor's child downloads and writes, and it replaces the file in one step. So whatever
fails, the last good copy stays.
"""

from __future__ import annotations

import base64
import hashlib
import http.client
import os
import ssl
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from typing import IO, TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Struct

from pyroost.actors.change.messages import Advanced, Event
from pyroost.actors.change.steps import CallScope, Interrupted, current_call
from pyroost.actors.reports import DeadlineExceeded, PyroostError
from pyroost.features.audit.advisories import Index, build_index
from pyroost.features.changing import apply_in_time, whole
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import signature
from pyroost.locators.disk.syscalls import MAX_METADATA_SIZE, MIB, larger_than, replace_file
from pyroost.locators.model.credentials import without_credentials
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Call, Plan
from pyroost.supervision import wire
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

DEFAULT_SOURCE = "https://storage.googleapis.com/osv-vulnerabilities/PyPI/all.zip"
FOLDER = "advisories-v1"
KEPT_FOR = 86400
MAX_DOWNLOAD = 512 * MIB
_STALL_TIMEOUT = 20.0
_CHUNK = MIB // 4
_POLL = 0.02
_MORE_CERTIFICATES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
"""OpenSSL itself reads ``SSL_CERT_FILE`` and ``SSL_CERT_DIR``."""

OnDownloaded = Callable[[int, int], None] | None
"""Told how many bytes have come, and of how many, or 0 if the server does not say."""


class Database(Struct, frozen=True, kw_only=True):
    """The advisories that an audit went by."""

    source: str
    """Their file or address, without credentials."""
    date: str
    """When they were downloaded, or the file was written: in ISO 8601, in UTC."""
    size: int
    """The bytes of the zip."""
    advisories: int


class Copy(Struct, frozen=True):
    """The first line of a kept copy."""

    database: Database
    stamp: str
    """The state of a file's zip when it was read. Empty for a download."""
    checksum: str
    """Of the index, since a damaged one could hide an advisory."""
    unreadable: int
    """How many of the zip's files are not records."""


class Kept(Struct, frozen=True):
    """Where the copy of a source belongs, and what is there."""

    path: str
    copy: Copy | None
    is_current: bool


def is_address(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


async def open_database(
    caller: Caller,
    source: str,
    deadline: Deadline,
    *,
    offline: bool,
    variables: Mapping[str, str],
    on_downloaded: OnDownloaded = None,
) -> tuple[Kept, list[str]]:
    """A copy to go by, made anew if that is due, and any warnings. Raises ``PyroostError``."""

    async def look() -> Kept:
        return whole(await caller.read(find_copy, source, deadline=deadline, cached=False))

    def hear(event: Event) -> None:
        if isinstance(event, Advanced) and on_downloaded:
            on_downloaded(event.done, event.total)

    kept, is_remote = await look(), is_address(source)
    if kept.is_current or (offline and is_remote and kept.copy):
        return kept, []
    shown = without_credentials(source) if is_remote else source
    if offline and is_remote:
        advice = "run it once without --offline, or name a file with --db"
        raise PyroostError(f"nothing was downloaded from {shown} yet: {advice}", code="no-database")
    step = Call.of("read the advisories", make_copy, source, kept.path)
    plan = Plan(action="build", prefix=kept.path, steps=(step,), is_cache=True)
    # The rest of the time is for going on with the old copy.
    part = caller.deadline_after(deadline.remaining(caller.now()) * 0.9)
    try:
        await apply_in_time(caller, plan, part, hear, variables)
    except PyroostError as error:
        cause = str(error).removeprefix(f"cannot write {kept.path}: ")
        if isinstance(error, DeadlineExceeded):
            cause = "the deadline came (see --deadline)"
        failure = f"could not get the advisories from {shown}: {cause}"
        if not (is_remote and kept.copy):
            raise PyroostError(f"{failure}; nothing was audited", code="no-database") from None
        return kept, [f"{failure}; using the copy of {kept.copy.database.date}"]
    kept = await look()
    if kept.copy is None:
        raise PyroostError(f"{kept.path} went as soon as it was written", code="no-database")
    return kept, []


# In a worker


def find_copy(context: Context, source: str) -> Kept:
    """An errand. A download is current for a day, and a file's copy until the file changes."""
    assert context.cache_dir
    name = hashlib.sha256(os.fsencode(source)).hexdigest()[:32]
    path = os.path.join(context.disk.real(context.cache_dir), FOLDER, name)
    status = None if is_address(source) else context.disk.status(source)
    if not (is_address(source) or context.disk.is_file(source)):
        fault = "is not a file" if status else "does not exist"
        if context.disk.kind(source) != "unknown":
            raise BadInput(f"the database of advisories, {source}, {fault}", "no-database")
    try:
        head, body = _parts(path, context)
        copy = wire.decode(head, Copy)
        age = time.time() - datetime.fromisoformat(copy.database.date).timestamp()
    except (OSError, ValueError):
        return Kept(path, None, False)
    if copy.checksum != _checksum(body):
        return Kept(path, None, False)
    return Kept(path, copy, copy.stamp == _stamp(status) if status else 0 <= age < KEPT_FOR)


def read_index(path: str, context: Context) -> Index:
    """Raises ``BadInput``."""
    try:
        return msgspec.msgpack.decode(_parts(path, context)[1], type=Index)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read the advisories in {path}: {error}", "no-database") from None


def _parts(path: str, context: Context) -> tuple[bytes, memoryview]:
    """A copy's first line, and its index."""
    data = context.disk.read_quietly(path)
    end = data.index(b"\n")
    return data[:end], memoryview(data)[end + 1 :]


def _stamp(status: os.stat_result) -> str:
    return " ".join(map(str, signature(status)))


def _checksum(body: bytes | memoryview) -> str:
    return hashlib.sha256(body).hexdigest()


# In the change actor's child


def make_copy(context: Context, source: str, path: str) -> None:
    """The step that writes a copy. It waits in a thread, so that it can be stopped at once."""
    scope = current_call.get()
    contents: Future[bytes] = Future()

    def work() -> None:
        try:
            contents.set_result(_contents_of_copy(source, scope, os.path.dirname(path)))
        except Exception as error:
            contents.set_exception(error)

    os.makedirs(os.path.dirname(path), exist_ok=True)
    threading.Thread(target=work, daemon=True).start()
    while not contents.done():
        if scope.cancelled.wait(_POLL):
            raise Interrupted
    try:
        replace_file(path, contents.result())
    except (ValueError, http.client.HTTPException) as error:
        raise BadInput(str(error), "no-database") from None


def _contents_of_copy(source: str, scope: CallScope, folder: str) -> bytes:
    is_remote = is_address(source)
    with tempfile.TemporaryFile(dir=folder) if is_remote else open(source, "rb") as file:
        if is_remote:
            _download(source, file, scope)
        status = os.fstat(file.fileno())
        index = build_index(file)
    written = datetime.fromtimestamp(int(time.time() if is_remote else status.st_mtime), UTC)
    if not is_remote:  # a fresh copy of old records is old
        with suppress(ValueError):
            written = min(written, datetime.fromisoformat(index.newest[:19]).replace(tzinfo=UTC))
    database = Database(
        source=without_credentials(source) if is_remote else source,
        date=written.isoformat(),
        size=status.st_size,
        advisories=index.count,
    )
    body = msgspec.msgpack.encode(index)
    if len(body) > MAX_METADATA_SIZE - MIB:
        raise ValueError(f"its index is {larger_than(MAX_METADATA_SIZE - MIB)}")
    stamp = "" if is_remote else _stamp(status)
    return wire.encode(Copy(database, stamp, _checksum(body), index.unreadable)) + b"\n" + body


def _download(address: str, file: IO[bytes], scope: CallScope) -> None:
    # urllib and OpenSSL find the proxy and certificates there. This process serves one caller.
    os.environ.clear()
    os.environ.update(scope.variables)
    certificates = ssl.create_default_context()
    for bundle in filter(None, map(scope.variables.get, _MORE_CERTIFICATES)):
        with suppress(OSError):  # another tool's setting, so its fault is not ours to report
            certificates.load_verify_locations(bundle)
    try:
        response = urllib.request.urlopen(
            _request(address), timeout=_STALL_TIMEOUT, context=certificates
        )
    except urllib.error.HTTPError as error:
        raise ValueError(f"the server answered {error.code} {error.reason}") from None
    except urllib.error.URLError as error:
        raise ValueError(str(error.reason)) from None
    with response:
        if urlsplit(address).scheme == "https" and urlsplit(response.url).scheme != "https":
            raise ValueError("it leads to an address that is not encrypted")
        total = getattr(response, "length", None) or 0
        while max(total, file.tell()) <= MAX_DOWNLOAD:
            if not (chunk := response.read(_CHUNK)):
                return file.flush()
            file.write(chunk)
            scope.tell(Advanced(file.tell(), total))
    raise ValueError(f"it is {larger_than(MAX_DOWNLOAD)}")


def _request(address: str) -> urllib.request.Request:
    """A password in the address goes to that server alone, and not to where it redirects."""
    parts = urlsplit(address)
    login, _, server = parts.netloc.rpartition("@")
    request = urllib.request.Request(parts._replace(netloc=server).geturl())
    if login:
        pair = unquote(login if ":" in login else login + ":").encode()
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(pair).decode())
    return request
