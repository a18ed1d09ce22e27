"""URLs, and text with URLs in it, made safe to keep and to show.

A token can stand anywhere in a URL, under any name. So a user, a parameter or a fragment stays
only if it is known to be harmless, and a part of a path only if it does not look random.
"""

import re
from urllib.parse import unquote

MASK = "****"
"""Stands for a secret that cannot be left out, since the rest would then name something else."""

# PEP 610 allows these in a URL, since none is a secret.
_HARMLESS_USER = re.compile(r"git|hg|\$\{[\w-]+\}(?::\$\{[\w-]+\})?")
_HARMLESS_PARAMETER = re.compile(
    r"(?:ref|rev|at|sha|tag|branch|subdirectory)=[^=;]*"
    r"|(?:raw|download|inline|lfs|format|ref_type|job|version|api-version)(?:=[\w.-]{0,15})?"
)
_HARMLESS_FRAGMENT = re.compile(
    r"(?:egg|subdirectory)=[^=?;]*|(?:md5|sha\d+|sha3_\d+|blake2[bs])[=:][0-9a-fA-F]+"
)

_USER = re.compile(r"(?<=://)([^/?#]*|[^/?#:@\[]*:(?!\d*[/?#])[^@]*)(?:@|%40)")
"""The second form is for a password with a slash in it."""
_USER_WITHOUT_SCHEME = re.compile(
    r"""(?<![^\s"'=,(\[])([^\s"'=,(\[/@:]+(?::[^\s"'/@]{0,999}(?=@[\w.-])|(?=@[\w.-]+:[\w/~])))@"""
)
"""As in scp's ``token@host:path``, or a proxy's ``user:password@host``."""
_PARTS = re.compile(r"([^:/?#]+://[^/?#]*)?([^?#]*)(?:\?([^#]*))?(?:#(.*))?", re.DOTALL)

_TOKENS_IN_PATHS = (
    # The same address without the token serves whoever gives a password instead.
    (re.compile(r"^(https?://[^/]+(?:/conda)?)/t/[^/]+(?=/|$)"), r"\1"),
    (re.compile(r"(://(?:[\w-]+\.)?(?:fury\.io|gemfury\.com))/[^/]{16,}(?=/[^/])"), r"\1"),
    (re.compile(r"(://packagecloud\.io)/priv/[^/]+"), r"\1"),
    (re.compile(r"(://dl\.cloudsmith\.io)/(?!(?:public|basic)/)[^/]+(?=/)"), r"\1/basic"),
    (re.compile(r";[^/=]*=[^/]*"), ""),  # as in ;jsessionid=
)
_BEFORE_A_NAME = re.compile(
    r"(?:/packages/[0-9a-f]{2}/[0-9a-f]{2}|/releases/download|/_packaging"
    r"|://(?:gist\.github(?:usercontent)?\.com|(?:pkgs\.)?dev\.azure\.com)/[^/]+)$"
)
"""What follows is a digest, a tag or a public number, however random it looks."""
_BEFORE_A_COMMIT = re.compile(
    r"(?:/(?:archive|blob|commit|get|raw|resolve|tarball|zipball|tar\.gz|zip)"
    r"|://raw\.githubusercontent\.com/[^/]+/[^/]+)$"
)
_COMMIT = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?(?:\.[a-z.2]+)?")
_PACKAGE_FILE = re.compile(r"(?=.*-v?\d+[.!-]).*\.(?:whl|conda|zip|tgz|egg|tar\.\w+)")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_SEAM = re.compile(r"[a-z](?=[A-Z](?![a-z]{2}))|[A-Z]{2}(?=[a-z])|[A-Za-z](?=\d)|\d(?=[A-Za-z])")
"""Where one sort of character meets another, except at a word in CamelCase."""
_SHORTEST_TOKEN = 16

_URL = re.compile(r"""[a-z][a-z0-9+.-]{0,30}://(?:(?!['"]?,['"]?[\w+]+://)[^\s"\\])+""", re.I)
_CONDA_TOKEN = re.compile(r"\bt/[\w-]{2}-[0-9a-f-]{36}/")
"""A channel needs no scheme."""
_SECRET_OPTION = re.compile(
    r"""((?<![\w-])--[\w.-]{0,40}(?:token|password|secret|api[-_]key)(?:=|",\s*"| +)'?)"""
    r"""(?!-)[^\s"'\\]+""",
    re.IGNORECASE,
)


def without_credentials(url: str) -> str:
    """The URL without any password or token, so that it can be saved or shown."""
    if url.startswith(("file:/", "git+file:/")) and not _USER.search(url):
        return url  # a folder may have any name
    url = (_USER if "://" in url else _USER_WITHOUT_SCHEME).sub(_if_harmless, url)
    parts = _PARTS.fullmatch(url)
    assert parts is not None
    server, path, query, fragment = parts.groups("")
    address = server + path
    for token, replacement in _TOKENS_IN_PATHS:
        address = token.sub(replacement, address)
    address = _masking_segments(server, address.removeprefix(server))
    query = "&".join(filter(_HARMLESS_PARAMETER.fullmatch, query.split("&")))
    fragment = "&".join(filter(_HARMLESS_FRAGMENT.fullmatch, fragment.split("&")))
    return address + (query and "?" + query) + (fragment and "#" + fragment)


def scrubbed(text: str) -> str:
    """``text``, with no credentials in its URLs, or after an option such as ``--password``."""
    text = _USER_WITHOUT_SCHEME.sub(_if_harmless, _URL.sub(_scrubbed_url, text))
    return _SECRET_OPTION.sub(rf"\1{MASK}", _CONDA_TOKEN.sub("", text))


def _scrubbed_url(match: re.Match[str]) -> str:
    url = match[0].rstrip("'`)]>,.;:")  # which belong to the text around it
    return without_credentials(url) + match[0][len(url) :]


def _if_harmless(user: re.Match[str]) -> str:
    return user[0] if _HARMLESS_USER.fullmatch(user[1]) else ""


def _masking_segments(server: str, path: str) -> str:
    revision = ""
    if "+" in server.partition(":")[0] and "@" in path:
        path, at, revision = path.rpartition("@")
        revision = at + revision
    first, *segments = path.split("/")
    kept = [server + first]
    for segment in segments:
        before, text = "/".join(kept[-4:]), unquote(segment)
        is_secret = _looks_random(text) or re.fullmatch(r"[^:]*:[^@]*@.*", text)
        kept.append(MASK if is_secret and not _is_public(text, before) else segment)
    return "/".join(kept) + revision


def _is_public(segment: str, before: str) -> bool:
    if _BEFORE_A_COMMIT.search(before) and _COMMIT.fullmatch(segment):
        return True
    return bool(_BEFORE_A_NAME.search(before) or _PACKAGE_FILE.fullmatch(segment[-255:]))


def _looks_random(segment: str) -> bool:
    """A name, however long, is made of words and numbers with marks between them."""
    if len(segment) < _SHORTEST_TOKEN:
        return False
    for run in re.findall(rf"[A-Za-z0-9]{{{_SHORTEST_TOKEN},}}", segment):
        if len(run) >= 2 * _SHORTEST_TOKEN or len(_SEAM.findall(run)) >= 2:
            return True
    has_both_cases = segment not in (segment.lower(), segment.upper())
    return bool(_UUID.search(segment) or (has_both_cases and len(_SEAM.findall(segment)) >= 4))
