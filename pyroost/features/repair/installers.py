"""Have uv or pip install exactly the packages that are named, whatever the user's settings say.

Of those settings, only what reaches an index applies: its address, credentials, certificates and
proxy. Requirements go in a private file that is written as the plan runs, so no plan has a token.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from pyroost.actors.change.steps import current_call
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, read_toml
from pyroost.locators.disk.syscalls import replace_file
from pyroost.locators.model.plan import Call, Run, Step
from pyroost.locators.model.receipt import Receipt, SavedPackage
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.model.versions import series
from pyroost.locators.packages.files import names_in, text_of
from pyroost.locators.packages.indexes import Index, sources_of
from pyroost.locators.packages.origins import local_url
from pyroost.locators.packages.reinstall import UNSET, staging_folder
from pyroost.locators.tools.uv.settings import settings_files

Builds = Literal["never", "vouched", "freely"]
"""Whether a package may be built, which runs its code: ``vouched`` is by a lock file's hash."""

# An empty variable would leave pip's files in force, so each gets a value that does nothing.
_FOR_PIP: dict[str, str | None] = {
    **dict.fromkeys(("PIP_USER", "PIP_REQUIRE_HASHES", "PIP_DRY_RUN", "PIP_UPGRADE"), "0"),
    **dict.fromkeys(("PIP_REQUIRE_VIRTUALENV", "PIP_REQUIRE_VENV", "PIP_ISOLATED"), "0"),
    **dict.fromkeys(("PIP_FORCE_REINSTALL", "PIP_IGNORE_INSTALLED"), "0"),
    **dict.fromkeys(("PIP_CONSTRAINT", "PIP_REQUIREMENT"), os.devnull),
    **dict.fromkeys(("PIP_NO_BINARY", "PIP_ONLY_BINARY"), ":none:"),
    **dict.fromkeys(("PIP_UPLOADED_PRIOR_TO", "PIP_NO_DEPS", "PIP_EDITABLE", "PIP_REPORT")),
}
_FOR_UV: dict[str, str | None] = dict.fromkeys(
    (
        *("UV_NO_BINARY", "UV_NO_BINARY_PACKAGE", "UV_NO_BUILD", "UV_NO_BUILD_PACKAGE"),
        *("UV_REQUIRE_HASHES", "UV_NO_VERIFY_HASHES", "UV_EXCLUDE", "UV_EXCLUDE_NEWER"),
        *("UV_NO_CONFIG", "UV_CONFIG_FILE", "UV_LINK_MODE", "UV_COMPILE_BYTECODE"),
        *("UV_MANAGED_PYTHON", "UV_NO_MANAGED_PYTHON", "UV_NO_INSTALLER_METADATA"),
    )
)
_OTHER_INDEXES: dict[str, str | None] = {
    **dict.fromkeys(("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")),
    "PIP_NO_INDEX": "0",
}
_UV_INDEX_KEYS = ("index", "index-url", "extra-index-url", "no-index")
_UV_NETWORK_KEYS = (
    *("find-links", "index-strategy", "keyring-provider", "allow-insecure-host", "offline"),
    *("native-tls", "system-certs", "http-proxy", "https-proxy", "no-proxy"),
    *("cache-dir", "no-cache"),
)

_IF_NOT_FOUND = (
    "if a package is on another index, name that in PIP_INDEX_URL and UV_DEFAULT_INDEX; if it has "
    "no wheel, make one with `pip wheel`, and name its folder in PIP_FIND_LINKS and UV_FIND_LINKS"
)


class Installer(NamedTuple):
    """uv if there is a ``uv``, or else the pip that ``pip`` gives Python as arguments."""

    python: str
    uv: str | None = None
    pip: tuple[str, ...] = ("-m", "pip")


class Batch(NamedTuple):
    """Packages that one run of an installer can take."""

    packages: tuple[SavedPackage, ...]
    builds: Builds
    indexes: tuple[str, ...] = ()
    """As a plan shows them."""
    is_exclusive: bool = False
    """Those take the place of the installer's own."""
    wheels: str | None = None
    """A folder that has them all, so that no index is asked."""
    with_dependencies: bool = False


def bundled_wheels(python: Environment, context: Context) -> dict[tuple[str, str], str]:
    """The wheels of pip and setuptools that come with an installation, by name and version."""
    prefix, number = str(python.prefix), series(python.version or "")
    libraries = [("lib", f"python{number}"), ("lib", f"python{number}t"), ("Lib",)]
    libraries += [("lib64", f"python{number}"), ("lib", f"pypy{number}")]
    folders = [os.path.join(prefix, *parts, "ensurepip", "_bundled") for parts in libraries]
    # Distributions ship them apart.
    folders += [os.path.join(prefix, "share", f"python{n}-wheels") for n in ("", number)]
    return {
        (match[1], match[2]): os.path.join(folder, name)
        for folder in folders
        for name in names_in(folder, context)
        if (match := re.fullmatch(r"(\w+)-([^-]+)-.+\.whl", name))
    }


def installing_steps(
    installer: Installer, receipt: Receipt, batch: Batch, target: str | None
) -> Iterator[Step]:
    """Install for the receipt's prefix, but under ``target`` if there is one."""
    names = ", ".join(package.name for package in batch.packages)
    place = batch.wheels or ", ".join(batch.indexes)
    description = f"ask for {names}" + (f" from {place}" if place else "")
    asking = Call.of(description, write_requirements, receipt, batch, installer.uv is not None)
    yield replace(asking, is_notable=True)
    folder = staging_folder(receipt.prefix)
    options = ["--requirement", os.path.join(folder, "requirements.txt")]
    options += [] if batch.with_dependencies else ["--no-deps"]
    options += ["--only-binary=:all:"] if batch.builds == "never" else []
    options += ["--require-hashes"] if batch.builds == "vouched" else []
    variables = UNSET | (_OTHER_INDEXES if batch.is_exclusive else {})
    if installer.uv:
        command = [installer.uv, "pip", "install", "--python", installer.python]
        command += ["--config-file", os.path.join(folder, "uv.toml")]
        command += ["--prefix", target] if target else []
        variables |= _FOR_UV
    else:
        command = [installer.python, "-B", *installer.pip, "install", "--no-input", "--no-compile"]
        command += ["--disable-pip-version-check", "--target=", f"--prefix={target or ''}"]
        command += [] if os.name == "nt" else ["--root=/"]
        command += ["--ignore-installed"] if target else []
        variables |= _FOR_PIP
    advice = _IF_NOT_FOUND if batch.builds == "never" and not batch.wheels else None
    yield Run((*command, *options), variables=variables, advice=advice)


def write_requirements(context: Context, receipt: Receipt, batch: Batch, for_uv: bool) -> None:
    import tomlkit

    variables = {**current_call.get().variables, **context.variables}
    settings = _uv_settings(variables, context)
    known = "\n".join([*variables.values(), tomlkit.dumps(settings)])
    sources = sources_of(with_records_from(receipt.prefix, receipt, context), context)
    lines = []
    if batch.wheels:
        lines += ["--no-index", f"--find-links {local_url(batch.wheels)}"]
    else:
        indexes = [index for each in batch.packages for index in sources[each.name].indexes]
        for index in _with_one_main(indexes):
            url = re.sub(r"\s", "%20", index.address(variables, known))
            lines.append(f"--{index.option} {url}")
    for package in batch.packages:
        hashes = sources[package.name].hashes if batch.builds == "vouched" else ()
        lines.append(" --hash=".join([_requirement(package), *hashes]))
    files = {"requirements.txt": "".join(f"{line}\n" for line in lines)}
    if for_uv:
        unwanted = _UV_INDEX_KEYS if batch.is_exclusive or batch.wheels else ()
        files["uv.toml"] = tomlkit.dumps({k: v for k, v in settings.items() if k not in unwanted})
    for name, text in files.items():
        path = os.path.join(staging_folder(receipt.prefix), name)
        replace_file(path, text.encode(errors="surrogateescape"), mode=0o600)


def with_records_from(folder: str, receipt: Receipt, context: Context) -> Receipt:
    """The receipt, with the tools' own records as they lie in ``folder``, credentials and all."""
    files = {
        path: text_of(folder + path.removeprefix(receipt.prefix), context) or text
        for path, text in receipt.files.items()
        if is_within(path, receipt.prefix)
    }
    return replace(receipt, files=receipt.files | files)


def _with_one_main(indexes: list[Index]) -> list[Index]:
    """pip forgets all earlier indexes at an ``--index-url``."""
    unique = sorted(dict.fromkeys(indexes), key=lambda each: each.option != "index-url")
    return [
        each._replace(option="extra-index-url") if place and each.option == "index-url" else each
        for place, each in enumerate(unique)
    ]


def _requirement(package: SavedPackage) -> str:
    if package.editable:
        return "--editable " + local_url(package.editable)
    if package.url:
        return f"{package.name} @ {package.url}"
    return f"{package.name}=={package.version}" if package.version else package.name


def _uv_settings(variables: Mapping[str, str], context: Context) -> dict[str, Any]:
    """What the user's own files say of indexes and the network, merged as uv merges them."""
    chosen = variables.get("UV_CONFIG_FILE")
    files = [os.path.abspath(chosen)] if chosen else settings_files(context)
    if variables.get("UV_NO_CONFIG", "").lower() in ("1", "true") and not chosen:
        return {}
    documents = [read_toml(file, context) for file in files]
    settings: dict[str, Any] = {}
    for table in (*(lookup(each, "pip") for each in documents), *documents):
        for key in (*_UV_INDEX_KEYS, *_UV_NETWORK_KEYS):
            if isinstance(value := lookup(table, key), list):
                settings[key] = [*settings.get(key, ()), *value]
            elif value is not None:
                settings.setdefault(key, value)
    return settings
