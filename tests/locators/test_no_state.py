"""Locators keep nothing, and read nothing of their own process.

The source is searched, for the branches that no fixture reaches. The modules are also compared
before and after use, for state that no search would recognise.
"""

import ast
import importlib
import inspect
import os
import pkgutil
import re
import types
from pathlib import Path
from unittest import mock

import pytest
from msgspec.structs import replace

import pyroost.locators
from pyroost.locators.disk import windows_keys
from pyroost.locators.search.registry import locators_for
from pyroost.locators.search.resolve import resolve
from tests.support.every_tool import plant_every_tool, registry_in
from tests.support.inprocess import call, found
from tests.support.trees import write

MODULES = [
    importlib.import_module(each.name)
    for each in pkgutil.walk_packages(pyroost.locators.__path__, "pyroost.locators.")
]
# Each remembers a pure function of a name, or of the installed code.
# See docs/internals/contract.md.
PURE_MEMOS = {"is_python_name", "_python_names", "read_at_most", "satisfies"}
OF_THE_PROCESS = re.compile(
    r"environb?|getenvb?|putenv|get_exec_path|expanduser|expandvars|getcwdb?|chdir|abspath"
    r"|platformdirs|tempfile|getpass|pathlib|shutil|pwd|site"
)


def faults_in_source(module):
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        match node:
            case ast.Global():
                yield f"{module.__name__} has a global statement"
            case ast.Attribute(attr=name) | ast.alias(name=name) | ast.ImportFrom(module=name):
                if OF_THE_PROCESS.fullmatch(name):
                    yield f"{module.__name__} uses {name}"


def picture(value, home, seen):
    """All that can change in ``value``, down to the functions and classes of other modules."""
    if isinstance(value, str | bytes | int | float | types.ModuleType | None):
        return value
    if id(value) in seen:
        return "seen"
    seen[id(value)] = value
    is_code = isinstance(value, type) or inspect.isroutine(value)
    if is_code and (getattr(value, "__module__", None) != home or value.__name__ in PURE_MEMOS):
        return id(value)
    if isinstance(value, dict | types.MappingProxyType):
        items = [(k, v) for k, v in value.items() if not str(k).startswith("__")]
        return [(repr(key), picture(item, home, seen)) for key, item in items]
    if isinstance(value, list | tuple | set | frozenset):
        return [picture(item, home, seen) for item in value]
    slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
    parts = [repr(value), getattr(value, "__dict__", None), *slots]
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts += [value.__defaults__, list((value.__kwdefaults__ or {}).values()), cells]
    if hasattr(value, "cache_info"):
        parts.append(repr(value.cache_info()))
    return picture(parts, home, seen)


def faults_in_use(modules, use):
    def pictures():
        return {
            f"{module.__name__}.{name}": picture(value, module.__name__, {})
            for module in modules
            for name, value in vars(module).items()
            if not name.startswith("__") and not isinstance(value, types.ModuleType)
        }

    class Variables(dict):
        def __getitem__(self, name):
            read.append(f"{name} was read from the process")
            return super().__getitem__(name)

        def get(self, name, default=None):
            read.append(f"{name} was read from the process")
            return super().get(name, default)

        def __contains__(self, name):
            read.append(f"{name} was read from the process")
            return super().__contains__(name)

    read, before = [], pictures()
    with mock.patch.object(os, "environ", Variables(os.environ)):
        use()
    return read + [f"{n} changed" for n, now in pictures().items() if before.get(n) != now]


def test_no_locators_source_keeps_state_or_reads_the_process():
    assert {module.__name__ for module in MODULES} >= {"pyroost.locators.tools.conda"}
    assert [fault for module in MODULES for fault in faults_in_source(module)] == []


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
def test_using_every_locator_changes_no_module_and_reads_no_variable(
    tmp_path, platform, monkeypatch
):
    context = replace(plant_every_tool(tmp_path), platform=platform)
    monkeypatch.setattr(windows_keys, "query_key", registry_in(context.home))
    projects = [str(each) for each in Path(context.workspaces[0]).iterdir()]

    def use():
        for record in found(context):
            call(resolve, record.executable or record.prefix, "trusted", context)
        for locator in locators_for(platform):
            for project in projects if locator.choice.prefer else ():
                call(locator.choice.prefer, project, context)
            if locator.choice.default:
                call(locator.choice.default, context)

    assert faults_in_use(MODULES, use) == []


PLANTED = {
    "global": "N = 0\ndef find(path):\n  global N\n  N = 1",
    "dictionary": "SEEN = {}\ndef find(path): SEEN[path] = 1",
    "nested": "SEEN = ({'a': []},)\ndef find(path): SEEN[0]['a'].append(path)",
    "deque": "import collections\nSEEN = collections.deque()\ndef find(path): SEEN.append(path)",
    "memo": "import functools\n@functools.cache\ndef find(path): pass",
    "default": "def find(path, seen=[]): seen.append(path)",
    "attribute": "def find(path): find.last = path",
    "class": "class Seen: pass\ndef find(path): Seen.last = path",
    "instance": "class Seen: pass\nSEEN = Seen()\ndef find(path): SEEN.last = path",
    "closure": "find = (lambda seen: lambda path: seen.append(path))([])",
    "variable": "import os\ndef find(path): getattr(os, 'get' + 'env')('UNSET')",
    "home": "import os\ndef find(path): getattr(os.path, 'expand' + 'user')('~')",
    "unreached_variable": "import os\ndef find(path): path or os.environ['A']",
    "unreached_import": "from os import getcwd as here\ndef find(path): pass",
}


@pytest.mark.parametrize("name", ["clean", *PLANTED])
def test_planted_fault_is_caught(name, tmp_path, monkeypatch):
    write(tmp_path / f"planted_{name}.py", PLANTED.get(name, "A = {}\ndef find(path): A.get(path)"))
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(f"planted_{name}")
    faults = [*faults_in_source(module), *faults_in_use([module], lambda: module.find("/a"))]
    assert bool(faults) == (name != "clean")
