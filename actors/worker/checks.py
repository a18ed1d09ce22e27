"""The process that checks fingerprints for the checker actor. No Trio.

An order holds one fingerprint on each line. An empty one asks for the descriptor on which events
wait.

Where the mount table can be read, it vouches for nothing outside the kernel's own disks. So it
cannot be caught on a dead mount, where no report would account for it.
"""

from __future__ import annotations

import os
import socket
import sys
from enum import IntEnum
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct

from pyroost.actors.worker.job import open_proofs
from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.fingerprint import Signatures, holds
from pyroost.locators.disk.mounts import any_on, remote_mounts
from pyroost.locators.disk.overlap import Reads
from pyroost.supervision import wire
from pyroost.supervision.wire import Deframer, frame

if TYPE_CHECKING:
    from pyroost.actors.worker.proofs import Proofs

_FEW = 32


class Verdict(IntEnum):
    """What the checker says of a fingerprint."""

    UNKNOWN = 0
    HOLDS = 1
    PROVEN = 2
    """It holds, and goes on holding until an event comes."""


class Verdicts(Struct, frozen=True):
    """The answer to an order."""

    lapsed: list[str]
    """The keys of the entries that were proven by the last answer, and are so no longer."""
    by_line: list[Verdict]


def serve(incoming: int, outgoing: int, _: object) -> None:
    """Return when the host has gone."""
    deframer, proofs = Deframer(), open_proofs()
    host = os.fdopen(outgoing, "wb")
    os.write(outgoing, frame(b"ready"))
    while data := os.read(incoming, 1 << 20):
        deframer.feed(data)
        while (order := deframer.next_message()) is not None:
            if order:
                verdicts = check(list(map(_decoded, order.split(b"\n"))), proofs)
                host.write(frame(wire.encode(verdicts)))
                host.flush()
            elif sys.platform == "linux":
                with socket.socket(fileno=os.dup(outgoing)) as end:
                    socket.send_fds(end, [b"\0"], [proofs.inotify.fileno()] if proofs else [])


def check(fingerprints: list[Signatures], proofs: Proofs | None) -> Verdicts:
    reads, lapsed = Reads(Calls()), proofs.catch_up() if proofs else []
    if proofs and len(lapsed) <= _FEW:  # most often a save, which leaves them true
        lapsed = [entry for entry in lapsed if proofs.sift(dict([entry]), reads) != []]
    is_true = cache(holds)  # managers have about half their paths in common
    remote = cache(remote_mounts) if sys.platform == "linux" else list

    def verdict_on(signatures: Signatures) -> Verdict:
        rest = proofs.sift(signatures, reads) if proofs else list(signatures.items())
        if rest is None or (rest and any_on(dict(rest), remote())):
            return Verdict.UNKNOWN
        if not all(is_true(path, seen, reads.calls.make) for path, seen in rest):
            return Verdict.UNKNOWN
        return Verdict.HOLDS if rest else Verdict.PROVEN

    return Verdicts([key for key, _ in lapsed], list(map(verdict_on, fingerprints)))


@lru_cache(maxsize=64)
def _decoded(line: bytes) -> Signatures:
    signatures: Signatures = wire.decode(line, Signatures)
    return signatures
