"""Whether a requirement's marker holds in an environment, without starting its Python."""

import re
from collections.abc import Collection

from packaging.markers import Marker, default_environment

from pyroost.locators.model.record import Environment, normalised

_TEXT = r"""(?:"[^"]*"|'[^']*')"""
_CLAUSE = re.compile(
    rf"({_TEXT}|[\w.]+)\s*(===|[=!<>~]=|[<>]|\bnot\s+in\b|\bin\b)\s*({_TEXT}|[\w.]+)"
)
_TRUTHS = {True: "os_name != ''", False: "os_name == ''"}
_IMPLEMENTATIONS = {"cpython": "CPython", "pypy": "PyPy"}
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_CONFLICT = re.compile(r"(extra|group|project)-\d+-")
"""How uv spells the choice between extras or groups that exclude each other."""


class Markers:
    """The markers' variables for one environment. Those that files do not tell are left open."""

    def __init__(self, record: Environment) -> None:
        host = {name: str(value) for name, value in default_environment().items()}
        known = {name: host[name] for name in ("os_name", "sys_platform", "platform_system")}
        machine = host["platform_machine"]
        if record.arch in (None, _MACHINES.get(machine.lower(), machine)):
            known["platform_machine"] = machine
        parts = (record.version or "").split(".")
        if len(parts) > 1:
            known["python_version"] = ".".join(parts[:2])
        if len(parts) > 2:
            known["python_full_version"] = ".".join(parts)
        if record.implementation in _IMPLEMENTATIONS:
            known["implementation_name"] = record.implementation
            known["platform_python_implementation"] = _IMPLEMENTATIONS[record.implementation]
        self.known = known

    def hold(
        self, marker: object, extras: Collection[str] = (), groups: Collection[str] = ()
    ) -> bool | None:
        """``None`` if that depends on what is not known. The names are normalised ones.

        A marker has no negation, so it is settled if taking all open clauses as true gives the
        same as taking them all as false.
        """
        if not marker:
            return True
        sets = {"extra": extras, "extras": extras, "dependency_groups": groups}

        def supposing(guess: bool) -> bool:
            def settled(clause: re.Match[str]) -> str:
                left, operator, right = clause.groups()
                variable, text = (right, left) if left[0] in "\"'" else (left, right)
                if variable in self.known:
                    return clause[0]
                name = normalised(text[1:-1])
                if variable not in sets or _CONFLICT.match(name):
                    return _TRUTHS[guess]
                return _TRUTHS[(name in sets[variable]) == (operator in ("==", "in"))]

            return Marker(_CLAUSE.sub(settled, str(marker))).evaluate(self.known)

        try:
            verdict = supposing(True)
            return verdict if not verdict or supposing(False) else None
        except (ValueError, KeyError, RecursionError):
            return None
