"""The text of the hook for each shell, and of its answers.

To enter a project, the shell starts ``pyroost hook --answer`` in the background, and runs what
that prints. To leave one, it needs nobody. These rules hold in all four shells:

- An answer brings its own *undo*, the *root* of its project, and the folder that it was for, the
  *anchor*. At each change of folder the shell runs the undo, unless the new folder lies under the
  root with no marker and no rule on the way up to the root or the anchor. It never touches the
  folder that it has left, which may be blocked.
- It asks at the prompt, after a move to a folder that lies under a rule or holds a ``.venv``, or
  when a command of pyroost's has left a *note*. It asks at once only if it has run the undo and
  is under the root all the same, since the rest of the command line may need that environment.
  A nested folder with a ``.venv`` of its own is not worth that wait.
- While an environment of the user's *covers* the hook's, the undo is kept and is run again
  afterwards, since deactivating brings back what the hook had set.
- The shell keeps the time, so nothing that the other process meets can hold the prompt. An
  answer that is late is taken before the next command.
- An answer is for the PATH and the active environment of the moment it was asked for. If those
  have changed, it is dropped and asked for again.
- Programs are named by absolute paths, start in the root folder and ignore Python's variables, so
  that neither an activated environment nor a stranger's folder can stand in for them or a module.

Folders are real paths that end in a separator.
"""

import os
import re
import shlex
import shutil
import sys
from subprocess import list2cmdline

from pyroost.features.hook.allowing import NOTE_NAME, NOTE_VARIABLE
from pyroost.features.hook.fish import FISH
from pyroost.features.hook.layer import Layer, Variables
from pyroost.features.hook.posix import BASH, ZSH
from pyroost.features.hook.powershell import POWERSHELL
from pyroost.features.run import shells
from pyroost.locators.disk.context import HOOK_LAYER, Context

FOLDER_VARIABLE = "_PYROOST_HOOK_FOLDER"
WAIT = 0.2
"""Seconds. The rest of the quarter is for starting the programs."""

MARKERS = (
    *(".venv", "venv", "env/pyvenv.cfg", "env/conda-meta", ".env/pyvenv.cfg", ".conda", ".envrc"),
    *("pyvenv.cfg", "conda-meta", ".git", ".hg", ".jj", ".python-version"),
    *("pyproject.toml", "setup.py", "Pipfile", "pixi.toml", "hatch.toml", "pdm.toml"),
    *("environment.yml", "environment.yaml", ".tool-versions", "mise.toml", ".mise.toml"),
)
"""A folder that holds one of these may have another environment than the folder above it."""
HINTS = ("requirements.txt", "setup.cfg", "tox.ini", "tox.toml", "noxfile.py")
"""These count only beside an environment, since many a ``docs`` or ``tests`` folder has one."""

_SAVED_AS = {"PATH": ("_OLD_VIRTUAL_PATH", "_PYROOST_OLD_PATH")}
"""Where activating by hand keeps a variable, for ``deactivate`` to put back."""

_TOOLS = ("cat", "mktemp", "rm", "sleep")
_LATE = "pyroost: still looking for the environment of this folder"
_FAILED = "the hook could not run pyroost; if that has moved, open a new shell"
# In a session of its own, the question gets none of the keys that are meant for the shell.
_START = (
    "import os, sys; sys.path += {!a}; "
    "os.name == 'nt' or os.getpgrp() == os.getpid() or os.setsid(); "
    "from pyroost.client import main; main()"
)

# sh has no timed wait, so the answer and a sleep race to write a line. It prints the answer, or
# the name of the file in which that will be. Its arguments are the folder, the file of an
# earlier answer, and the reason for asking.
_LAUNCHER = """
set +Ceu; unset -f cd echo printf read
cd / && exec </dev/null 2>/dev/null
case $@NOTE_VARIABLE@ in /*) ;; *) @NOTE_VARIABLE@=/tmp/@NOTE_NAME@ ;; esac
if [ -n "$2" ] || [ -e "$@NOTE_VARIABLE@" ]; then @RM@ -f -- "$@NOTE_VARIABLE@" "$2"; fi
set -- "$1" "$(@MKTEMP@ "$@NOTE_VARIABLE@.XXXXXXXX")" "$3"
[ -n "$2" ] || { echo _pyroost_failed; exit; }
if {
    {
        { @FOLDER_VARIABLE@=$1 @ASK@ --answer "$3" || echo _pyroost_failed; echo "#end"; } >"$2"
        echo answered
    } &
    { @SLEEP@ @WAIT@; echo late; } &
} | { read -r first; [ "$first" = answered ]; }
then exec <"$2"; @RM@ -f -- "$2" >/dev/null & exec @CAT@
else printf %s "$2"
fi
"""

# Aliases and options would change what the definitions mean. zsh keeps these for each call too.
_LOADERS = {
    "bash": r"""_pyroost_options=
\shopt -q expand_aliases && _pyroost_options='shopt -s expand_aliases;'
[[ $- != *a* ]] || _pyroost_options+='set -a'
\shopt -u expand_aliases; \set +a
eval @TEXT@
eval "unset _pyroost_options; $_pyroost_options"
""",
    # The wrapper for cd is defined apart, since it has to move by the user's own options.
    "zsh": r"""\builtin emulate zsh +o aliases +o equals -c @TEXT@
function _pyroost_go { \builtin "${funcstack[@]:0:1}" "$@" && _pyroost_chpwd }
""",
}
_TEXTS = {"bash": BASH, "zsh": ZSH, "fish": FISH, "powershell": POWERSHELL}


def hook_text(shell: str, options: list[str], variables: Variables, tools: dict[str, str]) -> str:
    """The text that installs the hook in a shell. Raises ``ValueError`` if a tool is missing.

    ``options`` are passed on each time that it asks. ``tools`` are from ``find_tools``.
    """
    inherited = Layer.found_in(variables)
    bare = inherited.taken_off(variables) if inherited else variables
    # pyroost itself may have been found through the user's own PYTHONPATH.
    extra = list(filter(os.path.isabs, bare.get("PYTHONPATH", "").split(os.pathsep)))
    arguments = ["-E", "-P", "-c", _START.format(extra), "hook", shell, *options]
    values = {
        "NOTE_VARIABLE": NOTE_VARIABLE,
        "NOTE_NAME": NOTE_NAME,
        "FOLDER_VARIABLE": FOLDER_VARIABLE,
        "WAIT": str(WAIT),
        "MARKERS": " ".join(MARKERS),
        "HINTS": " ".join(HINTS),
    }
    words = {"LATE": _LATE, "FAILED": _FAILED}
    if shell == "powershell":
        words |= {"PYTHON": sys.executable, "ARGUMENTS": list2cmdline(arguments)}
    else:
        if missing := [name for name in _TOOLS if name not in tools]:
            raise ValueError(f"the hook needs the program `{missing[0]}`, which is not on PATH")
        tools = {name.upper(): shlex.quote(path) for name, path in tools.items()}
        tools["ASK"] = shlex.join([sys.executable, *arguments])
        values |= tools
        words["LAUNCHER"] = _filled(_LAUNCHER, values)
    values |= {name: shells.quote(word, shell) for name, word in words.items()}
    text = _filled(_TEXTS[shell], values | {"INHERITED": holding(shell, inherited)})
    if shell not in _LOADERS:
        return text
    return _filled(_LOADERS[shell], {"TEXT": shells.quote(text, shell)})


def find_tools(context: Context) -> dict[str, str]:
    """The errand that finds the programs which the hook starts.

    They are the system's own, where there is one: a project's environment may come and go.
    """
    folders = os.pathsep.join([*filter(os.path.isabs, os.defpath.split(os.pathsep)), *context.path])
    return {name: path for name in _TOOLS if (path := shutil.which(name, path=folders))}


def setting(shell: str, changes: dict[str, str | None]) -> str:
    """Tell the shell to set these variables. Raises ``ValueError`` if it cannot hold a value."""
    return "".join(line + "\n" for line in shells.setting(changes, shell))


def holding(shell: str, layer: Layer | None, root: str = "", anchor: str = "") -> str:
    """Tell the shell how to take ``layer`` off. With no ``root``, it does so at any move."""
    if layer is None:
        return call(shell, "hold", "", "", "", "")
    undo = []
    for name, (old, new) in layer.changes.items():
        values = ("" if each is None else f"={each}" for each in (new, old))  # one may be empty
        undo.append(call(shell, "restore_each", *values, name, *_SAVED_AS.get(name, ())))
    undo.append(setting(shell, {HOOK_LAYER: None}))
    line = " ".join(map(str.rstrip, undo))  # which is far quicker to quote, and to read back
    return call(shell, "hold", line, layer.prefix, _closed(root), _closed(anchor))


def knowing(shell: str, stamp_file: str, stamp: str, ruled: list[str]) -> str:
    """Tell the shell which folders have rules, for as long as that file holds ``stamp``."""
    return call(shell, "know", stamp_file, stamp, "\n".join(["", *map(_closed, ruled), ""]))


def sized(answer: str) -> str:
    """An answer, after a comment of 10 bytes that gives its size. bash can then read it at once."""
    return f"#{len(os.fsencode(answer)):08}\n{answer}"


def call(shell: str, function: str, *words: str) -> str:
    """A line that calls one of the hook's functions."""
    return " ".join([f"_pyroost_{function}", *(shells.quote(w, shell) for w in words)]) + ";\n"


def _closed(folder: str) -> str:
    return os.path.join(folder, "")


def _filled(template: str, values: dict[str, str]) -> str:
    """In one pass, so that a path with an ``@`` in it stays as it is."""
    return re.sub(r"@([A-Z_]+)@", lambda match: values[match[1]], template)
