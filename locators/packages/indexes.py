"""Which index each package came from, as a project's lock file or a tool's own record says.

No installer notes that in the environment, and the usual index may have someone else's package
under the same name. A lock file is only read, so one that is out of date still serves.
"""

import json
import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatch
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import quote

from pyroost.locators.disk import places
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_toml
from pyroost.locators.model.credentials import without_credentials
from pyroost.locators.model.receipt import Receipt
from pyroost.locators.model.record import normalised
from pyroost.locators.packages.files import names_in
from pyroost.locators.packages.locks import name_of, pipenv_entries, pixi_indexes, read_lock, tables
from pyroost.locators.packages.origins import local_url

_PYPI = re.compile(r"https://pypi\.(?:python\.)?org/simple/?")
_HASH = re.compile(r"sha\d+:[0-9a-f]+")
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_LOGIN_VARIABLES = ("UV_INDEX_{}_", "POETRY_HTTP_BASIC_{}_", "PDM_PYPI_{}_")


class Index(NamedTuple):
    """A place to look for packages. It may hold credentials, so it is never put in a plan."""

    option: str
    """``index-url``, ``extra-index-url`` or ``find-links``, which pip and uv both take."""
    url: str
    name: str | None = None
    login: tuple[str, str] | None = None

    def address(self, variables: Mapping[str, str], known: str) -> str:
        """Its URL, with the credentials that its tool would use or that are in ``known`` text."""
        url = _VARIABLE.sub(lambda name: variables.get(name[1] or name[2], name[0]), self.url)
        scheme, _, rest = url.partition("://")
        if not scheme.startswith("http") or "@" in rest.partition("/")[0]:
            return url
        login = self.login
        for pattern in _LOGIN_VARIABLES if self.name else ():
            start = pattern.format(re.sub(r"\W", "_", str(self.name).upper()))
            if password := variables.get(start + "PASSWORD"):
                login = (variables.get(start + "USERNAME", ""), password)
        if login:
            return f"{scheme}://{':'.join(quote(part, safe='') for part in login)}@{rest}"
        for other in re.findall(r"""https?://[^\s"']+""", known):
            if other != url and without_credentials(other).rstrip("/") == url.rstrip("/"):
                return str(other)
        return url


class Source(NamedTuple):
    """Where one package is to be had. With no ``indexes``, the installer's settings decide."""

    indexes: tuple[Index, ...] = ()
    version: str | None = None
    hashes: tuple[str, ...] = ()
    """Of each file that the lock file vouches for, at that version."""
    has_wheel: bool = True


def sources_of(receipt: Receipt, context: Context) -> defaultdict[str, Source]:
    """By each package's name. Under the name ``""`` is what serves those that nothing names."""
    project = receipt.project or os.path.dirname(receipt.prefix)
    found: dict[str, Source] = {}
    own = f"{receipt.tool}.lock"  # which has the last word
    for name in sorted(_LOCK_FILES, key=lambda name: name.replace("Pipfile", "pipenv") == own):
        try:
            document = read_lock(os.path.join(project, name), context)
        except ValueError:
            continue
        if document:
            wanted = {(each.name, each.version) for each in receipt.packages}
            entries = _LOCK_FILES[name](document, project, context)
            # A lock file may have several versions of a package, each from its own index.
            found |= sorted(entries, key=lambda entry: (entry[0], entry[1].version) in wanted)
    for name, read in _RECORDS.items():
        if text := receipt.files.get(os.path.join(receipt.prefix, name), ""):
            found = dict(read(_parsed(name, text)))
    others = found.get("", Source())
    return defaultdict(lambda: others, found)


def _parsed(name: str, text: str) -> object:
    try:
        return json.loads(text) if name.endswith(".json") else tomllib.loads(text)
    except (ValueError, RecursionError):
        return None


def _entry(
    package: object, indexes: list[Index], files: list[dict[str, Any]]
) -> tuple[str, Source]:
    """PyPI is left to the installer's settings, which may name a mirror."""
    names = [str(each.get("file") or each.get("url") or each.get("path")) for each in files]
    hashes = [str(each.get("hash")) for each in files]
    return name_of(package), Source(
        tuple(each for each in indexes if not _PYPI.fullmatch(each.url)),
        lookup_text(package, "version"),
        tuple(filter(_HASH.fullmatch, hashes)),
        any(name.endswith(".whl") for name in names),
    )


def _login(*settings: object) -> tuple[str, str] | None:
    for table in settings:
        if password := lookup_text(table, "password"):
            return lookup_text(table, "username") or "", password
    return None


def _settings(tool: str, variable: str, name: str, context: Context) -> object:
    usual = places.roaming_app_data(context) if context.windows else places.user_config(context)
    chosen = context.variable_path(variable) or os.path.join(usual, tool)
    return read_toml(chosen if chosen.endswith(".toml") else os.path.join(chosen, name), context)


def _uv(lock: object, project: str, context: Context) -> Iterator[tuple[str, Source]]:
    settings = read_toml(os.path.join(project, "uv.toml"), context) or lookup(
        read_toml(os.path.join(project, "pyproject.toml"), context), "tool", "uv"
    )
    declared = {without_credentials(each.url).rstrip("/"): each for each in _uv_indexes(settings)}
    for package in tables(lock, "package"):
        if url := lookup_text(package, "source", "registry"):
            index = declared.get(without_credentials(url).rstrip("/"), Index("index-url", url))
            if "://" not in url:
                folder = os.path.normpath(os.path.join(project, url))
                is_flat = any(n.endswith((".whl", ".tar.gz")) for n in names_in(folder, context))
                index = Index("find-links" if is_flat else "index-url", local_url(folder))
            elif index.option != "find-links":
                index = index._replace(option="index-url")
            sources = [package["sdist"]] if isinstance(package.get("sdist"), dict) else []
            yield _entry(package, [index], [*sources, *tables(package, "wheels")])


def _uv_indexes(settings: object) -> Iterator[Index]:
    for option in ("index", "index-url", "extra-index-url", "find-links"):
        value = lookup(settings, option)
        for each in value if isinstance(value, list) else [value]:
            if url := each if isinstance(each, str) else lookup_text(each, "url"):
                kind = "index-url" if lookup(each, "default") else "extra-index-url"
                kind = "find-links" if lookup(each, "format") == "flat" else kind
                yield Index(kind if option == "index" else option, url, lookup_text(each, "name"))


def _poetry(lock: object, _: str, context: Context) -> Iterator[tuple[str, Source]]:
    logins = _settings("pypoetry", "POETRY_CONFIG_DIR", "auth.toml", context)
    for package in tables(lock, "package"):
        indexes = []
        url, name = (lookup_text(package, "source", key) or "" for key in ("url", "reference"))
        if url and lookup(package, "source", "type") == "legacy":
            indexes.append(
                Index("index-url", url, name, _login(lookup(logins, "http-basic", name)))
            )
        older = tables(lock, "metadata", "files", str(package.get("name")))
        yield _entry(package, indexes, tables(package, "files") or older)


def _pdm(lock: object, project: str, context: Context) -> Iterator[tuple[str, Source]]:
    """Its lock file names no index, so each package is looked for wherever PDM would look."""
    own = read_toml(os.path.join(project, "pdm.toml"), context)
    files = [own, _settings("pdm", "PDM_CONFIG_FILE", "config.toml", context)]
    declared: dict[str, dict[str, Any]] = defaultdict(dict)
    for settings in (lookup(file, "pypi") for file in reversed(files)):
        for key, value in settings.items() if isinstance(settings, dict) else ():
            is_table = isinstance(value, dict)
            declared[key if is_table else "pypi"] |= value if is_table else {key: value}
    pyproject = read_toml(os.path.join(project, "pyproject.toml"), context)
    for table in tables(pyproject, "tool", "pdm", "source"):
        declared[str(table.get("name"))] |= table
    indexes = []
    for name, table in declared.items():
        option = "index-url" if name == "pypi" else "extra-index-url"
        option = "find-links" if table.get("type") == "find_links" else option
        if url := lookup_text(table, "url"):
            index = Index(option, url.replace("file:///${PROJECT_ROOT}", local_url(project)), name)
            indexes.append((index._replace(login=_login(table)), table.get("include_packages")))
    for package in tables(lock, "package"):
        bound = [
            index._replace(option=index.option.removeprefix("extra-"))
            for index, patterns in indexes
            if isinstance(patterns, list)
            and any(fnmatch(str(package.get("name")), str(each)) for each in patterns)
        ]
        yield _entry(package, bound or [index for index, _ in indexes], tables(package, "files"))


def _pipenv(lock: object, *_: object) -> Iterator[tuple[str, Source]]:
    """It gives hashes without the files' names, so a lone hash may be that of a source."""
    urls = {each.get("name"): str(each.get("url")) for each in tables(lock, "_meta", "sources")}
    for _category, name, entry in pipenv_entries(lock):
        url = urls.get(lookup_text(entry, "index")) or next(iter(urls.values()), None)
        hashes = lookup(entry, "hashes")
        hashes = hashes if isinstance(hashes, list) else []
        files = [{"hash": each, "file": ".whl" if hashes[1:] else ""} for each in hashes]
        package = {"name": name, "version": (lookup_text(entry, "version") or "").lstrip("=")}
        yield _entry(package, [Index("index-url", url)] if url else [], files)


def _pylock(lock: object, *_: object) -> Iterator[tuple[str, Source]]:
    for package in tables(lock, "packages"):
        sources = [package["sdist"]] if isinstance(package.get("sdist"), dict) else []
        files = [
            each | {"hash": f"sha256:{lookup_text(each, 'hashes', 'sha256')}"}
            for each in (*sources, *tables(package, "wheels"))
        ]
        url = lookup_text(package, "index")
        yield _entry(package, [Index("index-url", url)] if url else [], files)


def _pixi(lock: object, *_: object) -> Iterator[tuple[str, Source]]:
    urls = pixi_indexes(lock)
    yield "", Source(tuple(Index("extra-index-url", u) for u in urls if not _PYPI.fullmatch(u)))


def _uv_tool(record: object) -> Iterator[tuple[str, Source]]:
    yield "", Source(tuple(_uv_indexes(lookup(record, "tool", "options"))))


def _pipx(metadata: object) -> Iterator[tuple[str, Source]]:
    """It does not say whose dependency a package is, so one is looked for in all their indexes."""
    main = tuple(_pips_indexes(lookup(metadata, "main_package", "pip_args")))
    injected = lookup(metadata, "injected_packages")
    others: list[Index] = []
    for name, package in injected.items() if isinstance(injected, dict) else ():
        indexes = tuple(_pips_indexes(lookup(package, "pip_args")))
        yield normalised(name), Source(indexes)
        others += [
            each._replace(option="extra-index-url") if each.option == "index-url" else each
            for each in indexes
            if each not in main
        ]
    yield normalised(lookup_text(metadata, "main_package", "package") or "-"), Source(main)
    yield "", Source((*main, *others))


def _pips_indexes(arguments: object) -> Iterator[Index]:
    words = [str(each) for each in arguments] if isinstance(arguments, list) else []
    for word, following in pairwise([*words, ""]):
        option, _, value = word.partition("=")
        option = {"-i": "--index-url", "-f": "--find-links"}.get(option, option)
        if option in ("--index-url", "--extra-index-url", "--find-links"):
            yield Index(option.removeprefix("--"), value or following)


_LOCK_FILES: dict[str, Callable[[object, str, Context], Iterator[tuple[str, Source]]]] = {
    "pylock.toml": _pylock,
    "Pipfile.lock": _pipenv,
    "pdm.lock": _pdm,
    "pixi.lock": _pixi,
    "poetry.lock": _poetry,
    "uv.lock": _uv,
}
_RECORDS = {"uv-receipt.toml": _uv_tool, "pipx_metadata.json": _pipx}
