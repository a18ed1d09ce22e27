"""The code that Python runs whenever it starts, judged without running any.

That is each line of a ``.pth`` file that imports, each ``.start`` file (PEP 829), and the modules
``sitecustomize`` and ``usercustomize``. The usual ones are known by their content, since anyone
can take a name, and a poisoned release brings its own ``RECORD``. Where this cannot read, it
raises ``OSError``.
"""

import ast
import hashlib
import os
import re
from collections.abc import Iterator

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.reader import decode_text
from pyroost.locators.packages.files import names_in
from pyroost.locators.packages.usual_code import DIGESTS

CODE = ("import ", "import\t")
"""How a line of a ``.pth`` file begins if it is run. Any other names a path."""

_CUSTOMISERS = ("sitecustomize", "usercustomize")
_MODULE_SUFFIXES = (".py", ".pyc", ".pyo", ".pyw", ".so", ".pyd")
_ONLY_STARTS_A_MODULE = re.compile(
    r"import (\w+)(?:; \1\.install\(\))?"
    r"|import os; var = 'SETUPTOOLS_USE_DISTUTILS'; enabled = os\.environ\.get\(var, '\w+'\) == "
    r"'local'; enabled and __import__\('(_distutils_hack)'\)\.add_shim\(\);?"
)
_NAMESPACE_LINE = "import sys, types, os;"
_NAMESPACE_NAMES = re.compile(r"\*\((?:'\w+',? ?)+\)|(?<!__import__\()'[\w.]+'")
_PROJECTS_PART = re.compile(
    r"^((?:MAPPING|NAMESPACES|PATH_PLACEHOLDER)(?:: [\w\[\], ]+)? = |F\.map_module)"
    r'([^\r\n]*?)(?: \+ "\.__path_hook__")?$',
    re.MULTILINE,
)
_IMPORTED = re.compile(
    r"(?:\bfrom[ \t]+([\w.]+)[ \t]+)?\bimport(?:[ \t]*\(([^()]*)\)|[ \t]+([\w., \t]*))"
    r"|(?:__import__|import_module)\(['\"]([\w.]+)"
)
_MOST_MODULES = 100
_CHANGES_THE_PATH = re.compile(r"sys(?:['\"]\))?\.path\b|addsitedir|from sys import .*\bpath\b")


def is_hook(name: str) -> bool:
    """Whether this entry of a site folder may have code run. Older Pythons read hidden ones too."""
    return name.endswith((".pth", ".start"))


def runs_unknown_code(hook: str, context: Context) -> bool:
    """Whether a ``.pth`` or ``.start`` file runs anything but the usual."""
    folder, lines = os.path.dirname(hook), _lines(hook, context)
    if hook.endswith(".start"):
        return any(line.strip() and not line.lstrip().startswith("#") for line in lines)
    return any(line.startswith(CODE) and not _is_usual(line, folder, context) for line in lines)


def added_folders(hook: str, context: Context) -> list[str]:
    """What a ``.pth`` file puts on the path."""
    lines = _lines(hook, context) if hook.endswith(".pth") else ()
    named = (line for line in lines if line and "\0" not in line and not line.startswith(CODE))
    paths = (os.path.join(os.path.dirname(hook), line) for line in named if line[0] != "#")
    return [os.path.normpath(path) for path in paths]


def unknown_customisers(folder: str, context: Context) -> Iterator[str]:
    """The ``sitecustomize`` and ``usercustomize`` in a folder of the path, less the usual."""
    present = {n.partition(".")[0] for n in names_in(folder, context) if n.startswith(_CUSTOMISERS)}
    for module in sorted(present.intersection(_CUSTOMISERS)):
        for file in _files_of(module, folder, context):
            if not _is_usual_module(file, context):
                yield file


def may_add_paths(line: str, folder: str, context: Context) -> bool:
    """Whether a line of code in a ``.pth`` file is seen to, or any module here that it leads to.

    One that leads to more modules than are worth reading may.
    """
    if _is_usual(line, folder, context):
        return False
    sources, seen = [(line, folder)], set()
    for source, package in sources:
        if _CHANGES_THE_PATH.search(source):
            return True
        for stem in _imported_by(source, package, folder, context):
            for file in (stem + ".py", os.path.join(stem, "__init__.py")):
                if file not in seen and context.disk.is_file(file):
                    seen.add(file)
                    sources.append((_text(file, context), os.path.dirname(file)))
            if len(seen) > _MOST_MODULES:
                return True
    return False


def _imported_by(source: str, package: str, folder: str, context: Context) -> Iterator[str]:
    """Where each module that it imports would lie, without a suffix, and each package above one.

    ``package`` is the folder of the source, from which a relative import starts.
    """
    for origin, *lists in _IMPORTED.findall(source):
        dots = len(origin) - len(origin.lstrip("."))
        start = (
            os.path.normpath(os.path.join(package, *[os.pardir] * (dots - 1))) if dots else folder
        )
        for name in re.findall(r"[\w.]+", " ".join(lists)) or [""]:
            stem = start
            for part in filter(None, f"{origin}.{name}".split(".")):
                yield (stem := os.path.join(stem, part))
                if not context.disk.is_folder(stem):
                    break


def digest_of(code: str) -> str:
    """What a usual line or module is known by. It leaves out what differs between projects."""
    code = code.replace("\r\n", "\n")
    if code.startswith(_NAMESPACE_LINE):
        code = _NAMESPACE_NAMES.sub("''", code)
    if "MAPPING" in code or "F.map_module" in code:
        code = _PROJECTS_PART.sub(_without_data, code)
    return hashlib.sha256(code.strip().encode(errors="replace")).hexdigest()[:32]


def _without_data(statement: re.Match[str]) -> str:
    """An editable install's finder has its project's paths. Only plain data is left out."""
    try:
        ast.literal_eval(statement[2])
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return statement[0]
    return statement[1] if "=" in statement[1] else ""  # of calls, there may be any number


def _is_usual(line: str, folder: str, context: Context) -> bool:
    if match := _ONLY_STARTS_A_MODULE.fullmatch(line):
        files = _files_of(match[1] or match[2], folder, context)
        return bool(files) and all(_is_usual_module(file, context) for file in files)
    return digest_of(line) in DIGESTS


def _is_usual_module(file: str, context: Context) -> bool:
    return file.endswith(".py") and digest_of(_text(file, context)) in DIGESTS


def _files_of(module: str, folder: str, context: Context) -> list[str]:
    """Each file here that importing ``module`` may run: a package or a binary hides a source."""
    files = []
    for name in (name for name in names_in(folder, context) if name.startswith(module)):
        path = os.path.join(folder, name)
        if name == module and context.disk.is_folder(path):
            context.disk.read_listing(path, quietly=True)  # one that cannot be read is no absence
            files += _files_of("__init__", path, context)
        elif name.startswith(module + ".") and name.endswith(_MODULE_SUFFIXES):
            files.append(path)
    # Python 2 keeps bytecode beside its source.
    return [file for file in files if not (file.endswith((".pyc", ".pyo")) and file[:-1] in files)]


def _lines(hook: str, context: Context) -> list[str]:
    """Pythons differ in what ends a line, so these are the lines by either rule."""
    text = _text(hook, context)
    lines = (*text.splitlines(), *re.split(r"[\r\n]", text))
    return list(dict.fromkeys(line.rstrip() for line in lines))


def _text(file: str, context: Context) -> str:
    return decode_text(context.disk.read_quietly(file))
