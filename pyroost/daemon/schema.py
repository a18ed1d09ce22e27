"""The protocol's JSON Schema.

``python -m pyroost.daemon.schema > docs/reference/protocol.schema.json``
"""

import json
from typing import Any

import msgspec

from pyroost.daemon import protocol
from pyroost.daemon.dispatch import METHODS, OWN_METHODS
from pyroost.supervision.rpc import CANCEL_METHOD

NOTIFICATIONS = {
    protocol.PROGRESS: ("News of a request that asked for progress.", protocol.ProgressParams),
    protocol.CHANGE: ("A subscription's snapshot, or one change.", protocol.ChangeParams),
    protocol.COVERAGE: ("How a subscription's first look ended.", protocol.CoverageParams),
    CANCEL_METHOD: ("From the client: end this request's work.", protocol.CancelParams),
}


def schema() -> dict[str, Any]:
    methods: dict[str, tuple[str, Any, Any]] = {each.name: each[1:4] for each in METHODS}
    methods |= OWN_METHODS
    shapes = [shape for _, *pair in (*methods.values(), *NOTIFICATIONS.values()) for shape in pair]
    parts, definitions = msgspec.json.schema_components(shapes)
    parts, definitions = json.loads(json.dumps([parts, definitions]), object_hook=_null_last)
    part = iter(parts)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The pyroost daemon's protocol",
        "protocol": protocol.PROTOCOL,
        "methods": {
            name: {"description": summary, "params": next(part), "result": next(part)}
            for name, (summary, _, _) in methods.items()
        },
        "notifications": {
            name: {"description": summary, "params": next(part)}
            for name, (summary, _) in NOTIFICATIONS.items()
        },
        "$defs": dict(sorted(definitions.items())),
    }


def _null_last(node: dict[str, Any]) -> dict[str, Any]:
    """Versions of msgspec differ in where they put it."""
    if "anyOf" in node:
        node["anyOf"].sort(key=lambda choice: choice == {"type": "null"})
    return node


if __name__ == "__main__":
    print(json.dumps(schema(), indent=1))
