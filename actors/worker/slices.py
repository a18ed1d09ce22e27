"""A worker's side of a scan that is spread over several."""

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pyroost.actors.jobs import Census, Slice
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.syscalls import MAX_CONFIG_SIZE
from pyroost.locators.layouts.pyvenv import CONFIG
from pyroost.locators.layouts.venv import scripts_folder
from pyroost.locators.search.scans import Candidate

MANY_CANDIDATES = 1000
"""Beyond this, several workers save more time than it takes to start them."""
_READ_AHEAD = 50


def take_slice(
    every: Sequence[Candidate], slice: Slice, context: Context
) -> tuple[list[Candidate], Census]:
    """A candidate that comes or goes moves no other to another slice."""
    share, as_spelled, checksums = [], Counter[str](), Counter[str]()
    for candidate in every:
        number = zlib.crc32(candidate[0].encode(errors="surrogatepass"))
        as_spelled[candidate[0].rpartition(os.sep)[0]] += number
        if number % slice.out_of == slice.number:
            share.append(candidate)
    for folder, checksum in as_spelled.items():
        checksums[context.disk.real(folder + os.sep)] += checksum
    return share, Census(len(every) > MANY_CANDIDATES, dict(checksums))


def reading_ahead(candidates: Sequence[Candidate], context: Context) -> Iterator[Candidate]:
    """Read what any venv needs, for many at a time. The reader keeps it for ``identify``.

    Code runs slowly just after a system call, so keeping the two apart saves a tenth of the time.
    """
    disk = context.disk
    for start in range(0, len(candidates), _READ_AHEAD):
        batch = candidates[start : start + _READ_AHEAD]
        venvs = [path for path, _ in batch if CONFIG in disk.listing(path)]
        folders = [scripts_folder(prefix, disk.listing(prefix)) for prefix in venvs]
        for folder in [each for each in folders if "python" in disk.listing(each)]:
            disk.real(folder + os.sep + "python")
        for prefix in venvs:
            with suppress(OSError):
                disk.read_bytes(prefix + os.sep + CONFIG, MAX_CONFIG_SIZE)
        yield from batch
