"""Ask an interpreter what it is, when files cannot tell, and cache the answer.

A workspace may be a stranger's, so nothing that one supplies is run unless the user names it.

Each answer is one file, ``probes-v1/<digest>.json`` in the cache folder. It holds while the
probed file, and the interpreter that finally ran, keep their inode, size and timestamps. A wrapper
that chooses its Python does so by what we cannot see, so it is asked every time.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from time import time

import msgspec

from pyroost.locators.disk.context import PROBING, Context, Run
from pyroost.locators.disk.fingerprint import Signature, signature
from pyroost.locators.disk.globs import literal_base
from pyroost.locators.disk.places import real_folders, upwards
from pyroost.locators.disk.syscalls import HEAD_SIZE
from pyroost.locators.layouts.executables import Executable, mentions, normal_arch, unresponsive
from pyroost.locators.layouts.locator import PythonInfo
from pyroost.locators.layouts.projects import REPOSITORY_FOLDERS, possible_projects
from pyroost.locators.model.record import Problem, is_within
from pyroost.locators.model.versions import pep440

TIMEOUTS_FOLDER = "silences-v1"
RESTS = (60.0, 300.0, 1800.0, 3600.0)
"""Seconds until the next try. The last repeats."""
MIN_WAIT = 1.0
"""A shorter wait says more about the machine's load than about the interpreter."""
_CLEARLY_LONGER = 1.25

ANSWERS_FOLDER = "probes-v1"
TIME_LIMIT = 15.0
VARIABLES = (PROBING, "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SYSTEMROOT", "LANG", "LC_ALL")

# What lets a script decide: a test, a loop, another command's output, or another file's code.
_DECISION = re.compile(rb"\b(if|case|for|while|source)\b|&&|\|\||\$\(|`|\s\.\s")
_COMMENT = re.compile(rb"(^|\s)#.*")
_MARK = b"pyroost-answer:"
# Runs on Python 2.7 too. The mark is split so that echoing the command is not an answer.
_QUESTION = """\
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json, platform
sys.stdout.write("\\npyroost-" + "answer:" + json.dumps({
    "executable": sys.executable,
    "prefix": sys.prefix,
    "version": ".".join(map(str, sys.version_info)),
    "implementation": getattr(getattr(sys, "implementation", None), "name", None)
        or platform.python_implementation().lower(),
    "free_threaded": "t" in getattr(sys, "abiflags", "") or "free-threading" in sys.version,
    "machine": platform.machine(),
}) + "\\n")
sys.stdout.flush()
"""
# No variables, user packages, site hooks or bytecode: the interpreter runs only our question.
_OPTIONS = ("-E", "-s", "-S", "-B", "-c")


class ProbeAnswer(msgspec.Struct, frozen=True):
    """What an interpreter said of itself. Through a wrapper, it is the one that finally ran."""

    executable: str
    prefix: str
    version: str
    implementation: str
    free_threaded: bool
    machine: str

    def python(self, arch: str | None) -> PythonInfo:
        arch = arch or normal_arch(self.machine)
        return PythonInfo(pep440(self.version), self.implementation, self.free_threaded, arch)


def probe(path: str, program: Executable, context: Context) -> ProbeAnswer | Problem:
    """What the interpreter at ``path`` says of itself. The caller has checked ``may_run``."""
    disk = context.disk
    variables = context.cached(_probe_variables) if not program.native else {}
    cache_file = _cache_file(ANSWERS_FOLDER, path, variables, context)
    answer = _recall(cache_file, path, context) if cache_file else None
    if answer and _lasts(answer, path, program, context):
        return answer
    if not disk.programs.allowed:
        return not_run(path)
    timeout_file = _cache_file(TIMEOUTS_FOLDER, path, variables, context)
    outcome = _ask_unless_timed_out(path, timeout_file, context)
    if isinstance(outcome, Problem) or not _lasts(outcome, path, program, context):
        disk.mark_provisional()
    elif cache_file:
        entry = _CachedAnswer(outcome, _signatures(path, outcome, context))
        disk.notes.write_after_commit(cache_file, json.dumps(msgspec.to_builtins(entry)).encode())
    return outcome


def not_run(path: str) -> Problem:
    return Problem("not-run", f"only running {path} would tell what it is, and it was not run")


def may_run(path: str, run: Run, context: Context) -> bool:
    """Whether ``path`` may be run to learn what it is, under the policy ``run``."""
    return context.per_caller(_may_run, path, run)


def _may_run(path: str, run: Run, context: Context) -> bool:
    if run == "never" or context.variable(PROBING):
        return False
    if run == "any":
        return True
    if supplied_by_workspace(path, context):
        return False
    if run == "trusted":
        return True
    folder = os.path.dirname(path)
    return any(context.disk.real(f) == folder for f in (*system_folders(context), *context.path))


def system_folders(context: Context) -> list[str]:
    """Where the system keeps its programs, on ``PATH`` or not. Windows has no such folders."""
    if context.windows:
        return []
    return [context.root + folder for folder in ("/usr/bin", "/usr/local/bin", "/bin")]


def supplied_by_workspace(path: str, context: Context) -> bool:
    """Whether ``path``, or any link on the way to what it names, lies in a workspace."""
    disk = context.disk
    roots = context.cached(_distrusted)
    spellings = [path]
    for spelling in spellings:  # grows as links are met
        for step in upwards(spelling):
            if any(is_within(disk.real(step), root) for root in roots):
                return True
            if (target := disk.link_target(step)) and target not in spellings:
                spellings.append(target)
    return False


def _distrusted(context: Context) -> frozenset[str]:
    context.disk.depends_on_workspaces(context.workspaces)
    own = [each for each in context.workspaces if each not in context.roots]
    return reach_of(own, context).union(context.distrusted)


def reach_of(workspaces: Iterable[str], context: Context) -> frozenset[str]:
    """The real folders in which nothing is run, if these are searched."""
    roots = real_folders((literal_base(each, context) for each in workspaces), context)
    # The rest of a repository is as much a stranger's as the part that was named.
    return roots.union(
        folder
        for root in roots
        for folder in possible_projects(root, context)
        if any(context.disk.kind(f"{folder}/{n}") in ("file", "folder") for n in REPOSITORY_FOLDERS)
    )


def _lasts(answer: ProbeAnswer, path: str, program: Executable, context: Context) -> bool:
    """Whether ``path`` is a Python itself, or a wrapper that can start only the one it names."""
    if program.native:
        return True
    if not mentions(path, [answer.executable], context):
        return False
    script = context.disk.read_head(path)  # which `mentions` has just read
    return len(script) < HEAD_SIZE and not _DECISION.search(_COMMENT.sub(b"", script))


def _ask_unless_timed_out(path: str, file: str | None, context: Context) -> ProbeAnswer | Problem:
    if file is None:
        return _ask(path, lambda waited: None, context)
    timeout = PastTimeout(file, path, context)
    if timeout.stands(TIME_LIMIT):
        problem = unresponsive(path)
        reason = f"{problem.message} when it was last run (`pyroost doctor` runs it again)"
        context.disk.notes.leave_undecided(path, reason)
        return problem
    outcome = _ask(path, timeout.remember, context)
    if outcome != unresponsive(path):
        timeout.forget()
    return outcome


def _ask(
    path: str, if_unresponsive: Callable[[float], None], context: Context
) -> ProbeAnswer | Problem:
    disk = context.disk
    variables = context.cached(_probe_variables)
    try:
        line = disk.programs.run(
            [path, *_OPTIONS, _QUESTION], variables, _MARK, TIME_LIMIT, if_unresponsive
        )
        answer = msgspec.convert(json.loads(line), ProbeAnswer)
    except TimeoutError:
        problem = unresponsive(path)
        disk.notes.leave_undecided(path, problem.message)
        return problem
    except OSError as error:
        return Problem("probe-failed", f"{path} {error.strerror or error}")
    except (ValueError, RecursionError) as error:
        return Problem("probe-failed", f"{path} gave a malformed answer: {error}")
    if not (os.path.isabs(answer.executable) and os.path.isabs(answer.prefix)):
        return Problem("probe-failed", f"{path} does not know where it is installed")
    return answer


def _probe_variables(context: Context) -> dict[str, str]:
    # A wrapper that calls plain "python3" must not reach a workspace's.
    path = [
        folder
        for folder in context.path
        if context.disk.is_folder(folder) and not supplied_by_workspace(folder, context)
    ]
    kept = {name: value for name in VARIABLES if (value := context.variable(name))}
    return kept | {"HOME": context.home, "PATH": os.pathsep.join(path), PROBING: "1"}


class _CachedAnswer(msgspec.Struct, frozen=True):
    """As stored: an answer, and the state of the probed file and of the one that ran."""

    answer: ProbeAnswer
    signatures: tuple[Signature | None, Signature | None]


def _cache_file(
    folder: str, path: str, variables: Mapping[str, str], context: Context
) -> str | None:
    """A wrapper's answer may depend on its variables, so they are part of its key."""
    if context.cache_dir is None:
        return None
    digest = hashlib.sha256(json.dumps([path, variables], sort_keys=True).encode()).hexdigest()
    return os.path.join(context.cache_dir, folder, digest[:32] + ".json")


def _recall(cache_file: str, path: str, context: Context) -> ProbeAnswer | None:
    try:
        entry = msgspec.convert(json.loads(context.disk.text(cache_file) or ""), _CachedAnswer)
        unchanged = entry.signatures == _signatures(path, entry.answer, context)
    except (ValueError, RecursionError):
        return None
    return entry.answer if unchanged else None


def _signatures(
    path: str, answer: ProbeAnswer, context: Context
) -> tuple[Signature | None, Signature | None]:
    probed, ran = context.disk.status(path), context.disk.status(answer.executable)
    return (signature(probed) if probed else None, signature(ran) if ran else None)


class PastTimeout:
    """Remembers an unresponsive interpreter, so that each command does not wait for it again.

    Each is one ``file``, ``silences-v1/<digest>.json`` in the cache folder. This saves only the
    wait: it is still reported as unresponsive, and the answer is still incomplete. It is run again

    - once its own file has changed;
    - after a rest, which grows with each try in vain;
    - by a scan that can wait clearly longer than the last did, since it may only be slow;
    - if the context says to, as ``doctor``'s does.
    """

    def __init__(self, file: str, path: str, context: Context) -> None:
        self._file = file
        self._context = context
        self._disk = context.disk
        status = self._disk.status(path)
        self._signature = signature(status) if status else None
        text = self._disk.text(file)
        self._is_stored = text is not None
        self._entry = _parse_timeout(text or "")
        if self._entry and self._entry.signature != self._signature:
            self._entry = None

    def stands(self, time_limit: float) -> bool:
        """Whether a wait of up to ``time_limit`` would only repeat the last."""
        entry = self._entry
        if entry is None or not entry.is_resting or self._context.retry_unresponsive:
            return False
        time_allowed = self._disk.programs.time_allowed
        return time_allowed is None or (
            min(time_allowed, time_limit) <= entry.waited * _CLEARLY_LONGER
        )

    def remember(self, waited: float) -> None:
        earlier = self._entry
        # A brief try must not prolong what a longer one found.
        says_less = earlier and earlier.is_resting and waited < earlier.waited
        if self._signature and waited >= MIN_WAIT and not says_less:
            # Several scans may wait on one hang, which must not make the rest longer.
            tries = earlier.tries + (not earlier.is_resting) if earlier else 1
            entry = _Timeout(self._signature, tries, time(), waited)
            self._disk.notes.write_after_commit(self._file, msgspec.json.encode(entry))

    def forget(self) -> None:
        if self._is_stored:
            self._disk.notes.write_after_commit(self._file, None)


class _Timeout(msgspec.Struct, frozen=True):
    """As stored: how often, when and for how long an interpreter was waited for in vain."""

    signature: Signature
    tries: int
    tried_at: float
    waited: float

    @property
    def is_resting(self) -> bool:
        rest = RESTS[min(max(self.tries, 1), len(RESTS)) - 1]
        return 0 <= time() - self.tried_at < rest  # the clock may have been set back


def is_any_resting(context: Context) -> bool:
    """Whether a scan may pass over some interpreter, because it did not answer before."""
    if context.cache_dir is None:
        return False
    folder = os.path.join(context.cache_dir, TIMEOUTS_FOLDER)
    texts = (context.disk.text(os.path.join(folder, name)) for name in context.disk.listing(folder))
    return any(entry.is_resting for text in texts if (entry := _parse_timeout(text or "")))


def _parse_timeout(text: str) -> _Timeout | None:
    try:
        return msgspec.convert(json.loads(text), _Timeout)
    except (ValueError, RecursionError):
        return None
