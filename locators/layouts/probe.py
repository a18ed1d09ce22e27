"""Ask an interpreter what it is, when files cannot tell, and remember the answer.

Each answer is one file, ``probes-v1/<digest>.json`` in the cache folder. It holds while the
probed file, and the interpreter that finally ran, keep their inode, size and timestamps. A wrapper
that chooses its Python does so by what we cannot see, so it is asked every time.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping

import msgspec

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Signature, signature
from pyroost.locators.disk.syscalls import HEAD_SIZE
from pyroost.locators.layouts import silences
from pyroost.locators.layouts.binary import Executable, mentions, normal_arch, unresponsive
from pyroost.locators.layouts.locator import PythonInfo
from pyroost.locators.layouts.trust import supplied_by_workspace
from pyroost.locators.model.record import Problem
from pyroost.locators.model.variables import PROBING
from pyroost.locators.model.versions import pep440

CACHE_FOLDER = "probes-v1"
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


class _Remembered(msgspec.Struct, frozen=True):
    answer: ProbeAnswer
    signatures: tuple[Signature | None, Signature | None]


def probe(path: str, program: Executable, context: Context) -> ProbeAnswer | Problem:
    """The caller has checked that ``path`` may be run."""
    disk = context.disk
    variables = disk.shared(_probe_variables, context=context) if not program.native else {}
    cache_file = _cache_file(CACHE_FOLDER, path, variables, context)
    answer = _recall(cache_file, path, context) if cache_file else None
    if answer and _lasts(answer, path, program, context):
        return answer
    if not disk.runs_programs:
        return not_run(path)
    silence_file = _cache_file(silences.CACHE_FOLDER, path, variables, context)
    outcome = _ask_unless_silent(path, silence_file, context)
    if isinstance(outcome, Problem) or not _lasts(outcome, path, program, context):
        disk.mark_provisional()
    elif cache_file:
        entry = _Remembered(outcome, _signatures(path, outcome, context))
        disk.write_after_commit(cache_file, json.dumps(msgspec.to_builtins(entry)).encode())
    return outcome


def not_run(path: str) -> Problem:
    return Problem("not-run", f"only running {path} would tell what it is, and it was not run")


def _lasts(answer: ProbeAnswer, path: str, program: Executable, context: Context) -> bool:
    """Whether ``path`` is a Python itself, or a wrapper that can start only the one it names."""
    if program.native:
        return True
    if not mentions(path, [answer.executable], context):
        return False
    script = context.disk.read_head(path)  # which `mentions` has just read
    return len(script) < HEAD_SIZE and not _DECISION.search(_COMMENT.sub(b"", script))


def _ask_unless_silent(path: str, file: str | None, context: Context) -> ProbeAnswer | Problem:
    if file is None:
        return _ask(path, lambda waited: None, context)
    silence = silences.Silence(file, path, context)
    if silence.stands(TIME_LIMIT):
        problem = unresponsive(path)
        reason = f"{problem.message} when it was last run (`pyroost doctor` runs it again)"
        context.disk.leave_undecided(path, reason)
        return problem
    outcome = _ask(path, silence.remember, context)
    if outcome != unresponsive(path):
        silence.forget()
    return outcome


def _ask(path: str, if_silent: Callable[[float], None], context: Context) -> ProbeAnswer | Problem:
    disk = context.disk
    variables = disk.shared(_probe_variables, context=context)
    try:
        line = disk.run([path, *_OPTIONS, _QUESTION], variables, _MARK, TIME_LIMIT, if_silent)
        answer = msgspec.convert(json.loads(line), ProbeAnswer)
    except TimeoutError:
        problem = unresponsive(path)
        disk.leave_undecided(path, problem.message)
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
        entry = msgspec.convert(json.loads(context.disk.text(cache_file) or ""), _Remembered)
        unchanged = entry.signatures == _signatures(path, entry.answer, context)
    except (ValueError, RecursionError):
        return None
    return entry.answer if unchanged else None


def _signatures(
    path: str, answer: ProbeAnswer, context: Context
) -> tuple[Signature | None, Signature | None]:
    probed, ran = context.disk.status(path), context.disk.status(answer.executable)
    return (signature(probed) if probed else None, signature(ran) if ran else None)
