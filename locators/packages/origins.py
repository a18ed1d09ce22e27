"""Where a package came from: the ``direct_url.json`` of PEP 610, and URLs made safe to keep."""

import os
import re
from typing import NamedTuple

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_json
from pyroost.locators.model.patterns import lazy_pattern

# PEP 610 allows these two in a URL, since neither is a secret.
_HARMLESS_USER = lazy_pattern(r"git|\$\{[\w-]+\}(?::\$\{[\w-]+\})?")
_USER = lazy_pattern(r"(?<=://)([^/?#]*)@")
_LOCAL_REPOSITORY = lazy_pattern(r"[a-z]+\+(file://[^#]*?)(?:@[^@/#]*)?(?:#.*)?")
_CONDA_TOKEN = lazy_pattern(r"^(https?://[^/]+(?:/conda)?)/t/[\w-]+(?=/)")
_SECRET_PARAMETER = lazy_pattern(
    r"(?<=[?&])[^=&#]*(?:token|key|sig|secret|password|credential|auth)[^=&#]*=[^&#]*&?", re.I
)


class Origin(NamedTuple):
    url: str | None = None
    """As a requirement spells it after the ``@``."""
    editable: str | None = None


def read_origin(dist_info: str, context: Context) -> Origin:
    document = read_json(os.path.join(dist_info, "direct_url.json"), context)
    url = lookup_text(document, "url")
    if url is None:
        return Origin()
    subdirectory = lookup_text(document, "subdirectory")
    editable = local_path(url) if lookup(document, "dir_info", "editable") is True else None
    if editable and subdirectory:
        editable = os.path.join(editable, subdirectory)
    url = without_credentials(url)
    if system := lookup_text(document, "vcs_info", "vcs"):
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


def local_path(url: str) -> str | None:
    """The file or folder that a ``file:`` URL names."""
    if not url.startswith(("file:///", "file://localhost/")):
        return None
    from urllib.parse import unquote, urlsplit  # every worker imports this module, and few get here

    path = unquote(urlsplit(url).path, errors="surrogateescape")
    return None if "\0" in path else os.path.normpath(path[1:] if os.name == "nt" else path)


def local_source(url: str | None) -> str | None:
    """The file, folder or repository on this machine that a package was installed from."""
    repository = _LOCAL_REPOSITORY.fullmatch(url or "")
    return local_path(repository[1] if repository else url or "")


def local_url(path: str) -> str:
    """The reverse of ``local_path``."""
    from urllib.parse import quote

    spelt = "/" + path.replace(os.sep, "/") if os.name == "nt" else path
    return "file://" + quote(os.fsencode(spelt), safe="/:")


def without_credentials(url: str) -> str:
    url = _USER.sub(lambda user: user[0] if _HARMLESS_USER.fullmatch(user[1]) else "", url, 1)
    url = _CONDA_TOKEN.sub(r"\1", url)
    address, mark, fragment = url.partition("#")
    if "?" in address:
        address = _SECRET_PARAMETER.sub("", address).rstrip("?&")
    return address + mark + fragment
