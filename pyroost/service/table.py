"""The methods by name. Each is imported when it is first asked for."""

import importlib

from pyroost.service.method import Method

METHODS = {
    "environments": "pyroost.service.listing:ENVIRONMENTS",
    "refresh": "pyroost.service.listing:REFRESH",
    "resolve": "pyroost.service.listing:RESOLVE",
    "which": "pyroost.choosing.methods:WHICH",
    "activation": "pyroost.choosing.methods:ACTIVATION",
    "script/environment": "pyroost.scripts.methods:ENVIRONMENT",
    "script/associate": "pyroost.scripts.methods:ASSOCIATE",
    "script/association": "pyroost.scripts.methods:ASSOCIATION",
}


def method_named(name: str) -> Method:
    module, _, attribute = METHODS[name].partition(":")
    method: Method = getattr(importlib.import_module(module), attribute)
    return method
