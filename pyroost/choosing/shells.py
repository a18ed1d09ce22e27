"""An activation in each shell's language. Light: a client of the daemon imports it.

Every value is quoted so that it stays text, and control characters are written as escapes.
So the output is safe to show in a terminal, and each statement is on one line.
"""

import os
import re
from collections.abc import Callable
from itertools import groupby

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SHELLS = ("bash", "zsh", "fish", "powershell")
ALIASES = {"pwsh": "powershell"}

_SAVED = "_PYROOST_OLD_"


def _quote(text: str, plain: Callable[[str], str], escaped: Callable[[bytes], str]) -> str:
    runs = ((printable, "".join(run)) for printable, run in groupby(text, str.isprintable))
    return "".join(plain(run) if fine else escaped(os.fsencode(run)) for fine, run in runs) or "''"


def quote_posix(text: str) -> str:
    return _quote(
        text,
        lambda run: "'" + run.replace("'", "'\\''") + "'",
        lambda data: "$'" + "".join(f"\\x{byte:02x}" for byte in data) + "'",
    )


def quote_fish(text: str) -> str:
    return _quote(
        text,
        lambda run: "'" + re.sub(r"['\\]", r"\\\g<0>", run) + "'",
        lambda data: "".join(f"\\X{byte:02x}" for byte in data),
    )


def quote_powershell(text: str) -> str:
    """ASCII only: PowerShell takes curly quotes for quotes, and may misread a pipe's encoding."""
    try:
        data = text.encode("utf-16-be", "surrogatepass" if os.name == "nt" else "strict")
    except UnicodeEncodeError:
        raise ValueError(f"PowerShell cannot hold {text}, which is not UTF-8") from None
    units = "".join(chr(int.from_bytes(data[i : i + 2])) for i in range(0, len(data), 2))
    inner = re.sub(r"[^ -~]", lambda match: f"'+[char]{ord(match[0])}+'", units.replace("'", "''"))
    return f"('{inner}')" if "+[char]" in inner else f"'{inner}'"


class _Language:
    """Templates take ``name``, ``saved`` (which keeps its former value) and ``value``."""

    def __init__(self, quote: Callable[[str], str], suffix: str, **templates: str) -> None:
        self.quote = quote
        self.suffix = suffix
        self.templates = templates

    def say(self, what: str, name: str = "", value: str = "") -> str:
        quoted = self.quote(value)
        return self.templates[what].format(name=name, saved=_SAVED + name, value=quoted)


_POSIX = _Language(
    quote_posix,
    ".sh",
    leave="if typeset -f deactivate >/dev/null 2>&1; then deactivate; fi;",
    save='{saved}="${{{name}-}}";',
    set="export {name}={value};",
    unset="unset {name};",
    prepend='export PATH={value}"${{PATH:+:$PATH}}";',
    source=". {value};",
    begin="deactivate() {{",
    restore='if [ -n "${saved}" ]; then export {name}="${saved}"; else unset {name}; fi; '
    "unset {saved};",
    end="unset -f deactivate; hash -r 2>/dev/null || true; }};\nhash -r 2>/dev/null || true;",
)
_FISH = _Language(
    quote_fish,
    ".fish",
    leave="if functions -q deactivate; deactivate; end;",
    save="set -g {saved} ${name};",
    set="set -gx {name} {value};",
    unset="set -eg {name};",
    prepend="set -gx PATH {value} $PATH;",
    source="source {value};",
    begin="function deactivate;",
    restore="if set -q {saved}[1]; set -gx {name} ${saved}; else; set -eg {name}; end; "
    "set -eg {saved};",
    end="functions -e deactivate; end;\ntrue;",
)
_POWERSHELL = _Language(
    quote_powershell,
    ".ps1",
    leave="if (Test-Path Function:deactivate) {{ deactivate }};",
    save="$global:{saved} = $env:{name};",
    set="$env:{name} = {value};",
    unset="$env:{name} = $null;",
    prepend="$env:PATH = {value} + [IO.Path]::PathSeparator + $env:PATH;",
    source=". {value};",
    begin="function global:deactivate {{",
    restore="$env:{name} = $global:{saved}; Remove-Variable -Scope Global {saved};",
    end="Remove-Item Function:deactivate }};",
)
_LANGUAGES = {"bash": _POSIX, "zsh": _POSIX, "fish": _FISH, "powershell": _POWERSHELL}


def activation_script(activation: "dict[str, Any]", shell: str) -> str:
    """Leave any environment that a script activated, enter this one, and define ``deactivate``.

    Raises ``ValueError`` if the shell cannot hold one of the paths.
    """
    language = _LANGUAGES[shell]
    say = language.say
    if unfit := [folder for folder in activation["folders"] if os.pathsep in folder]:
        raise ValueError(f"PATH cannot hold {unfit[0]}, whose name has a {os.pathsep!r} in it")

    def sourcing(key: str) -> list[str]:
        return [say("source", value=f) for f in activation[key] if f.endswith(language.suffix)]

    variables = activation["variables"]
    lines = [say("leave"), *(say("save", name) for name in variables)]
    for name, value in variables.items():
        # The PATH to build on is the one that leaving has just restored.
        if name != "PATH":
            lines.append(say("unset", name) if value is None else say("set", name, value))
    lines += [say("prepend", value=folder) for folder in reversed(activation["folders"])]
    lines += sourcing("scripts")
    undoing = [*sourcing("deactivation_scripts"), *(say("restore", name) for name in variables)]
    return "\n".join([*lines, " ".join([say("begin"), *undoing, say("end")]), ""])


def shell_named(program: str) -> str | None:
    name = os.path.basename(program).lstrip("-").lower().removesuffix(".exe")
    name = ALIASES.get(name, name)
    return name if name in SHELLS else None


def calling_shell() -> str | None:
    """The parent process, where the system tells, and else the login shell."""
    try:
        with open(f"/proc/{os.getppid()}/comm", errors="replace") as file:
            parent = file.read().strip()
    except OSError:
        parent = ""
    login = os.environ.get("SHELL") or ("powershell" if os.name == "nt" else "")
    return shell_named(parent) or shell_named(login)
