"""An activation in each shell's language.

Every value is quoted so that it stays text. Only a pixi manifest's values are expanded, because
pixi has the shell expand them.
"""

import os
import re
import sys
from collections.abc import Callable

from pyroost.features.run.activation import Activation
from pyroost.features.text import (
    POSIX_SUFFIXES,
    posix_expression,
    quote_fish,
    quote_posix,
    quote_powershell,
)

SHELLS = ("bash", "zsh", "fish", "powershell")
ALIASES = {"pwsh": "powershell"}

_SAVED = "_PYROOST_OLD_"
_REFERENCE = re.compile(r"\$([A-Za-z_]\w*|\{[A-Za-z_]\w*\})", re.ASCII)


class _Language:
    """How one shell says each step of an activation.

    Templates take ``name``, ``saved`` (which keeps its former value) and ``value``.
    """

    def __init__(
        self, quote: Callable[[str], str], suffixes: tuple[str, ...], **templates: str
    ) -> None:
        self.quote = quote
        self.suffixes = suffixes
        self.templates = templates

    def say(self, what: str, name: str = "", value: str = "") -> str:
        quoted = self.quote(value)
        if sys.platform == "win32" and (what == "prepend" or (what, name) == ("set", "PATH")):
            # Git Bash, MSYS2 and Cygwin split PATH at colons, and each has its own /c for C:.
            what = f"{what}_windows" if f"{what}_windows" in self.templates else what
        return self.templates[what].format(name=name, saved=_SAVED + name, value=quoted)

    def assign(self, name: str, value: str) -> str:
        """Set a variable to text in which ``$NAME`` and ``${NAME}`` stand for others."""
        if "$" not in value:
            return self.say("set", name, value)
        if re.search(r"[$`\\]", _REFERENCE.sub("", value)):
            if "evaluate" not in self.templates:
                raise ValueError(f"only bash and zsh can expand {name}={value}")
            return self.say("evaluate", value=posix_expression(name, value))
        words = [
            self.say("reference", piece.strip("{}")) if index % 2 else self.quote(piece)
            for index, piece in enumerate(_REFERENCE.split(value))
        ]
        return self.templates["set"].format(name=name, value=self.templates["joint"].join(words))


_POSIX = _Language(
    quote_posix,
    POSIX_SUFFIXES,
    leave="if typeset -f deactivate >/dev/null 2>&1; then deactivate; fi;",
    save='{saved}="${{{name}-}}";',
    set="export {name}={value};",
    reference='"${{{name}-}}"',
    joint="",
    evaluate="eval {value};",
    unset="unset {name};",
    prepend='export PATH={value}"${{PATH:+:$PATH}}";',
    prepend_windows="if _pyroost_path=$(cygpath -u {value}); then "
    'export PATH="$_pyroost_path${{PATH:+:$PATH}}"; fi; unset _pyroost_path;',
    set_windows="if _pyroost_path=$(cygpath -up {value}); then "
    'export PATH="$_pyroost_path"; fi; unset _pyroost_path;',
    source=". {value};",
    if_conda_is='if [ "${{CONDA_PREFIX-}}" = {value} ]; then',
    end_if="fi;",
    begin="deactivate() {{",
    restore='if [ -n "${saved}" ]; then export {name}="${saved}"; else unset {name}; fi; '
    "unset {saved};",
    end="unset -f deactivate; hash -r 2>/dev/null || true; }};\nhash -r 2>/dev/null || true;",
)
_FISH = _Language(
    quote_fish,
    (".fish",),
    leave="if functions -q deactivate; deactivate; end;",
    save="set -g {saved} ${name};",
    set="set -gx {name} {value};",
    reference='"${name}"',
    joint="",
    unset="set -eg {name};",
    prepend="set -gx PATH {value} $PATH;",
    prepend_windows="set -gx PATH (cygpath -u {value}) $PATH;",
    set_windows="set -gx PATH (cygpath -up {value});",
    source="source {value};",
    if_conda_is='if test "$CONDA_PREFIX" = {value};',
    end_if="end;",
    begin="function deactivate;",
    restore="if set -q {saved}[1]; set -gx {name} ${saved}; else; set -eg {name}; end; "
    "set -eg {saved};",
    end="functions -e deactivate; end;\ntrue;",
)
_POWERSHELL = _Language(
    quote_powershell,
    (".ps1",),
    leave="if (Test-Path Function:deactivate) {{ deactivate }};",
    save="$global:{saved} = $env:{name};",
    set="$env:{name} = {value};",
    reference="$env:{name}",
    joint=" + ",
    unset="$env:{name} = $null;",
    prepend="$env:PATH = {value} + [IO.Path]::PathSeparator + $env:PATH;",
    source=". {value};",
    if_conda_is="if ($env:CONDA_PREFIX -ceq {value}) {{",
    end_if="}};",
    begin="function global:deactivate {{",
    restore="$env:{name} = $global:{saved}; Remove-Variable -Scope Global {saved};",
    end="Remove-Item Function:deactivate }};",
)
_LANGUAGES = {"bash": _POSIX, "zsh": _POSIX, "fish": _FISH, "powershell": _POWERSHELL}


def activation_script(activation: Activation, shell: str) -> str:
    """Leave any environment that a script activated, enter this one, and define ``deactivate``.

    Raises ``ValueError`` if the shell cannot hold one of the paths, or expand a value.
    """
    language = _LANGUAGES[shell]
    say = language.say
    check_folders(activation)

    def sourcing(scripts: tuple[str, ...]) -> list[str]:
        return [say("source", value=f) for f in scripts if f.endswith(language.suffixes)]

    def for_conda(prefix: str, scripts: tuple[str, ...]) -> list[str]:
        """If pyroost activated that environment, leaving it has seen to its scripts already."""
        steps = sourcing(scripts)
        return (
            [" ".join([say("if_conda_is", value=prefix), *steps, say("end_if")])] if steps else []
        )

    behind = activation.left_behind
    variables, assignments = activation.variables, activation.assignments
    changed = variables | assignments
    lines = [say("leave"), *(say("save", name) for name in changed)]
    lines += for_conda(behind.prefix, behind.leaving_scripts) if behind else []
    for name, value in variables.items():
        # The PATH to build on is the one that leaving has just restored.
        if name != "PATH":
            lines.append(say("unset", name) if value is None else say("set", name, value))
    lines += [say("prepend", value=folder) for folder in reversed(activation.folders)]
    lines += sourcing(activation.scripts)
    lines += [language.assign(name, value) for name, value in assignments.items()]
    undoing = [
        *sourcing(activation.deactivation_scripts),
        *(say("restore", name) for name in changed),
        *(for_conda(behind.prefix, behind.returning_scripts) if behind else ()),
    ]
    return "\n".join([*lines, " ".join([say("begin"), *undoing, say("end")]), ""])


def check_folders(activation: Activation) -> None:
    """Raise ``ValueError`` if PATH cannot hold one of the activation's folders."""
    if unfit := [folder for folder in activation.folders if os.pathsep in folder]:
        raise ValueError(f"PATH cannot hold {unfit[0]}, whose name has a {os.pathsep!r} in it")


def quote(text: str, shell: str) -> str:
    """``text`` as one word of this shell's language."""
    return _LANGUAGES[shell].quote(text)


def setting(variables: dict[str, str | None], shell: str) -> list[str]:
    """The statements that export these variables, and unset each that is ``None``."""
    say = _LANGUAGES[shell].say
    return [say("unset", k) if v is None else say("set", k, v) for k, v in variables.items()]


def unsourced(activation: Activation, shell: str) -> list[str]:
    """The scripts that ``run`` would source, and that have no twin in this shell's language."""
    scripts, suffixes = activation.scripts, _LANGUAGES[shell].suffixes
    sourced = {os.path.splitext(each)[0] for each in scripts if each.endswith(suffixes)}
    posix = [each for each in scripts if each.endswith(POSIX_SUFFIXES) and activation.wrapper]
    return [each for each in posix if os.path.splitext(each)[0] not in sourced]


def shell_named(program: str) -> str | None:
    """Which of ``SHELLS`` a program's name or path is, if any."""
    name = os.path.basename(program).lstrip("-").lower().removesuffix(".exe")
    name = ALIASES.get(name, name)
    return name if name in SHELLS else None
