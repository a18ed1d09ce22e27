"""What the public API takes, checked and turned into what the service takes."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from pyroost.actors.caller import SCOPES
from pyroost.actors.jobs import Invocation
from pyroost.features import requests as _arguments
from pyroost.features.listing import ListParams
from pyroost.locators.model.record import Environment
from pyroost.supervision.deadlines import check_seconds
from pyroost.supervision.processes.fork_server import current_directory

StrPath = str | os.PathLike[str]


def make_invocation(
    workspaces: Iterable[StrPath],
    search_paths: Iterable[StrPath] = (),
    depth: int | None = None,
    deadlines: Mapping[str, float] | None = None,
    managers: Iterable[str] = (),
    finders: Iterable[StrPath] = (),
    variables: Mapping[str, str] | None = None,
) -> Invocation:
    return Invocation(
        variables=_arguments.own_variables() if variables is None else dict(variables),
        cwd=current_directory(),
        workspaces=absolute_paths(workspaces),
        search_paths=absolute_paths(search_paths),
        depth=None if depth is None else _arguments.check_depth(depth),
        plugins=tuple(_several(managers)),
        finders=tuple(map(os.fsdecode, _several(finders))),
        deadlines={
            name: check_seconds(cap, f"the deadline for {name}")
            for name, cap in (deadlines or {}).items()
        },
    )


def optional_text(path: StrPath | None) -> str | None:
    return None if path is None else os.fsdecode(path)


def record_or_path(environment: Environment | StrPath) -> Environment | str:
    return (
        environment
        if isinstance(environment, Environment)
        else _arguments.absolute_path(environment)
    )


def list_params(scope: StrPath, has: Iterable[str]) -> ListParams:
    return ListParams(scope=_scope(scope), has=tuple(_several(has)))


def _scope(scope: StrPath) -> str:
    return scope if isinstance(scope, str) and scope in SCOPES else _arguments.absolute_path(scope)


def _several(values: Iterable[Any]) -> Iterable[Any]:
    if isinstance(values, str | bytes | os.PathLike):
        raise TypeError(f"expected a list, not the single value {values!r}")
    return values


def absolute_paths(values: Iterable[StrPath]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_arguments.absolute_path, _several(values))))
