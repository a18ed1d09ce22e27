"""Where a package came from: the ``direct_url.json`` of PEP 610, or the clone that it is."""

import os
import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_json
from pyroost.locators.model.credentials import without_credentials

_LOCAL_REPOSITORY = re.compile(r"[a-z]+\+(file://[^#]*?)(?:@[^@/#]*)?(?:#.*)?")
_SCP = re.compile(r"((?:[^/@]+@)?[\w.-]{2,}):(?!//)/?(.+)")


class Origin(NamedTuple):
    """Where a package came from. Both are ``None`` for one from an index."""

    url: str | None = None
    """As a requirement spells it after the ``@``."""
    editable: str | None = None


def read_origin(dist_info: str, context: Context) -> Origin:
    """The origin that a ``.dist-info`` folder records, without credentials."""
    document = read_json(os.path.join(dist_info, "direct_url.json"), context)
    url = lookup_text(document, "url")
    if url is None:
        return Origin()
    subdirectory = lookup_text(document, "subdirectory")
    editable = local_path(url) if lookup(document, "dir_info", "editable") is True else None
    if editable and subdirectory:
        editable = os.path.join(editable, subdirectory)
    system = lookup_text(document, "vcs_info", "vcs")
    url = without_credentials(_with_scheme(url) if system else url)
    if system:
        commit = lookup_text(document, "vcs_info", "commit_id")
        url = f"{system}+{url}" + (f"@{commit}" if commit else "")
    fragments = []
    if digest := lookup_text(document, "archive_info", "hashes", "sha256"):
        fragments.append(f"sha256={digest}")
    elif named_digest := lookup_text(document, "archive_info", "hash"):
        fragments.append(named_digest)
    if subdirectory:
        fragments.append(f"subdirectory={subdirectory}")
    if fragments:
        url = url.partition("#")[0] + "#" + "&".join(fragments)
    return Origin(url, editable)


def origin_of_clone(clone: str, context: Context) -> str | None:
    """The remote of a git repository, at the commit that is checked out."""

    def read(name: str) -> str:
        return (context.disk.text(os.path.join(clone, ".git", name)) or "").strip()

    commit = read("HEAD")
    if (branch := commit.removeprefix("ref: ")).startswith("refs/heads/"):
        packed = re.search(rf"(?m)^(\w+) {re.escape(branch)}$", read("packed-refs"))
        commit = read(branch) or (packed[1] if packed else "")
    remote = re.search(r'(?m)^\[remote "origin"\][^[]*?^[ \t]*url *= *(\S.*)', read("config"))
    if not (remote and re.fullmatch(r"[0-9a-f]{40,64}", commit)):
        return None
    return f"git+{without_credentials(_with_scheme(remote[1].strip()))}@{commit}"


def _with_scheme(repository: str) -> str:
    """git also takes a path, and scp's ``user@host:path``. A requirement takes neither."""
    if os.path.isabs(repository):
        return local_url(repository)
    scp = None if repository.startswith("file:") else _SCP.fullmatch(repository)
    return f"ssh://{scp[1]}/{scp[2]}" if scp else repository


def local_path(url: str) -> str | None:
    """The file or folder that a ``file:`` URL names."""
    if not url.startswith(("file:///", "file://localhost/")):
        return None
    path = unquote(urlsplit(url).path, errors="surrogateescape")
    return None if "\0" in path else os.path.normpath(path[1:] if os.name == "nt" else path)


def local_source(url: str | None) -> str | None:
    """The file, folder or repository on this machine that a package was installed from."""
    repository = _LOCAL_REPOSITORY.fullmatch(url or "")
    return local_path(repository[1] if repository else url or "")


def local_url(path: str) -> str:
    """The reverse of ``local_path``."""
    spelt = "/" + path.replace(os.sep, "/") if os.name == "nt" else path
    return "file://" + quote(os.fsencode(spelt), safe="/:")
