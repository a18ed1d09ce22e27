"""Windows job objects, which hold a whole process tree. No Trio.

Windows has no subreapers, so a process whose parent has gone cannot be traced back to us.
It cannot leave a job, though. The job's only handle is ours, and closing that kills every
member, so the tree also ends when this process does, however it dies.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

CREATE_SUSPENDED = 0x4
"""Start a process with this flag, or it may have children before it is in its job."""

KILLED_STATUS = 1

_BASIC_PROCESS_ID_LIST = 3
_EXTENDED_LIMIT_INFORMATION = 9
_DIE_ON_UNHANDLED_EXCEPTION = 0x400  # rather than wait for someone to close a dialog
_KILL_ON_JOB_CLOSE = 0x2000
_TERMINATE_SET_QUOTA_AND_RESUME = 0x1 | 0x100 | 0x800
_ERROR_MORE_DATA = 234
_MAX_LISTED = 4096


class _BasicLimits(ctypes.Structure):
    """Windows' ``JOBOBJECT_BASIC_LIMIT_INFORMATION``, with some fields merged into arrays."""

    _fields_ = (
        ("time_limits", c_int64 * 2),
        ("flags", c_uint32),
        ("working_set_sizes", c_size_t * 2),
        ("active_process_limit", c_uint32),
        ("affinity", c_size_t),
        ("scheduling", c_uint32 * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    """Windows' ``JOBOBJECT_EXTENDED_LIMIT_INFORMATION``, with some fields merged into arrays."""

    _fields_ = (("basic", _BasicLimits), ("io_counters", c_uint64 * 6), ("memory", c_size_t * 4))


class _ProcessIds(ctypes.Structure):
    """Windows' ``JOBOBJECT_BASIC_PROCESS_ID_LIST``, with room for ``_MAX_LISTED`` ids."""

    _fields_ = (("assigned", c_uint32), ("listed", c_uint32), ("ids", c_size_t * _MAX_LISTED))


if sys.platform == "win32":

    @cache
    def _library(name: str) -> Any:
        return ctypes.WinDLL(name, use_last_error=True)

    def _last_error() -> OSError:
        return ctypes.WinError(ctypes.get_last_error())

else:

    def _library(name: str) -> Any:
        raise _last_error()

    def _last_error() -> OSError:
        return OSError("only Windows has job objects")


def _call(name: str, *arguments: object) -> None:
    if not getattr(_library("kernel32"), name)(*arguments):
        raise _last_error()


def _open(name: str, *arguments: object) -> c_void_p:
    function = getattr(_library("kernel32"), name)
    function.restype = c_void_p
    if not (handle := function(*arguments)):
        raise _last_error()
    return c_void_p(handle)


@contextmanager
def _process_handle(pid: int) -> Iterator[c_void_p]:
    handle = _open("OpenProcess", _TERMINATE_SET_QUOTA_AND_RESUME, False, pid)
    try:
        yield handle
    finally:
        _call("CloseHandle", handle)


class JobObject:
    """Takes in a process that was started suspended, and lets it run."""

    def __init__(self, pid: int) -> None:
        self._handle: c_void_p | None = _open("CreateJobObjectW", None, None)
        limits = _ExtendedLimits()
        limits.basic.flags = _KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION
        information = (_EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits))
        try:
            _call("SetInformationJobObject", self._handle, *information)
            self._adopt(pid)
        except OSError:
            self.close()
            raise

    def _adopt(self, pid: int) -> None:
        with _process_handle(pid) as process:
            _call("AssignProcessToJobObject", self._handle, process)
            # ResumeThread needs the thread's handle, which subprocess has already closed.
            if status := _library("ntdll").NtResumeProcess(process):
                raise OSError(f"cannot resume process {pid}: status {status & 0xFFFFFFFF:#x}")

    def members(self) -> list[int]:
        """The ids of its running processes, up to a few thousand."""
        found = _ProcessIds()
        if self._handle is not None:  # no handle would mean the job that we ourselves are in
            information = (_BASIC_PROCESS_ID_LIST, ctypes.byref(found), ctypes.sizeof(found))
            try:
                _call("QueryInformationJobObject", self._handle, *information, None)
            except OSError as error:
                if getattr(error, "winerror", None) != _ERROR_MORE_DATA:
                    raise
        return list(found.ids[: found.listed])

    def terminate(self) -> None:
        if self._handle is not None:
            _call("TerminateJobObject", self._handle, KILLED_STATUS)

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle is not None:
            _call("CloseHandle", handle)
