"""pyroost's VS Code extension: its files, as a VSIX or in an editor's extensions folder.

Its source is in ``pyroost/vscode``, and needs no building. An editor loads only the extensions
that ``extensions.json`` lists, and deletes those that ``.obsolete`` lists, so both are kept true.
"""

import json
import os
import re
import zipfile
from pathlib import Path
from typing import Any

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_json
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Call, Plan, Remove, Replace, Step, Write

ID = "pyroost.pyroost"

_SOURCE = Path(__file__).parents[1] / "vscode"
_MANIFEST = _SOURCE / "package.json"
_FOLDER = re.compile(rf"{re.escape(ID)}-\d")
_PATH_SETTING = ("contributes", "configuration", "properties", "pyroost.path")
_MAX_LIST = 16 << 20

_VSIX_MANIFEST = """\
<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata>
    <Identity Language="en-US" Id="pyroost" Version="{version}" Publisher="pyroost"/>
    <DisplayName>pyroost</DisplayName>
  </Metadata>
  <Installation><InstallationTarget Id="Microsoft.VisualStudio.Code"/></Installation>
  <Assets>
    <Asset Type="Microsoft.VisualStudio.Code.Manifest" Path="extension/package.json"/>
  </Assets>
</PackageManifest>
"""
_CONTENT_TYPES = """\
<?xml version="1.0" encoding="utf-8"?>
<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
  <Default Extension=".js" ContentType="application/javascript"/>
  <Default Extension=".json" ContentType="application/json"/>
  <Default Extension=".vsixmanifest" ContentType="text/xml"/>
</Types>
"""


def version() -> str:
    return str(json.loads(_MANIFEST.read_text("utf-8"))["version"])


def _files(program: str) -> dict[str, str]:
    """The text of each file, by name, for an extension that runs ``program`` by default."""
    manifest = json.loads(_MANIFEST.read_text("utf-8"))
    lookup(manifest, *_PATH_SETTING)["default"] = program
    scripts = {path.name: path.read_text("utf-8") for path in sorted(_SOURCE.glob("*.js"))}
    return {"package.json": json.dumps(manifest, indent=2) + "\n", **scripts}


# As a VSIX


def plan_packaging(context: Context, path: str) -> Plan:
    """The errand behind ``editor package``. It replaces nothing but an earlier VSIX."""
    kind = context.disk.kind(path)
    if kind not in ("missing", "unknown") and not (kind == "file" and path.endswith(".vsix")):
        raise BadInput(f"{path} exists, and is no .vsix file: give another name")
    path = context.disk.real(path)
    steps = (Replace(path), Call.of(f"write the extension to {path}", write_vsix, path))
    return with_fingerprint(Plan(action="use", prefix=path, steps=steps), context)


def write_vsix(context: Context, path: str) -> None:
    """A plan's step. The file may go to any machine, so it looks for pyroost on PATH."""
    described = _VSIX_MANIFEST.format(version=version())
    members = {"extension.vsixmanifest": described, "[Content_Types].xml": _CONTENT_TYPES}
    members |= {f"extension/{name}": text for name, text in _files("pyroost").items()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)


# In an editor's extensions folder


def installed_in(folder: str, context: Context) -> str | None:
    """The folder of the copy that this editor loads, if it loads one."""
    obsolete = read_json(os.path.join(folder, ".obsolete"), context)
    names = [name for name in _copies(folder, context) if not obsolete.get(name)]
    return os.path.join(folder, names[-1]) if names else None


def program_of(copy: str, context: Context) -> str | None:
    """The ``pyroost`` that a copy runs, unless the user's settings name another."""
    manifest = read_json(os.path.join(copy, "package.json"), context)
    return lookup_text(manifest, *_PATH_SETTING, "default")


def installing(folder: str, program: str, context: Context) -> list[Step]:
    """The steps that put it in place of any earlier copy. Raises ``BadInput``."""
    name = f"{ID}-{version()}"
    copy = os.path.join(folder, name)
    entry = {
        "identifier": {"id": ID},
        "version": version(),
        "location": {"$mid": 1, "path": "/" + Path(copy).as_posix().lstrip("/"), "scheme": "file"},
        "relativeLocation": name,
        # For every profile, and not for Settings Sync, since no gallery has it.
        "metadata": {"isApplicationScoped": True, "isMachineScoped": True, "source": "vsix"},
    }
    return [
        *(Remove(os.path.join(folder, old)) for old in _copies(folder, context) if old != name),
        Replace(copy),
        Call.of(f"write the extension to {copy}", write_folder, copy, program),
        *_listing(folder, [entry], context),
    ]


def uninstalling(folder: str, context: Context) -> list[Step]:
    """The steps that take every copy out. Raises ``BadInput``."""
    steps: list[Step] = [Remove(os.path.join(folder, name)) for name in _copies(folder, context)]
    return steps and [*_listing(folder, [], context), *steps]


def write_folder(context: Context, folder: str, program: str) -> None:
    """A plan's step."""
    os.mkdir(folder)
    for name, text in _files(program).items():
        Path(folder, name).write_text(text, "utf-8")


def _copies(folder: str, context: Context) -> list[str]:
    return sorted(filter(_FOLDER.match, context.disk.listing(folder)))


def _listing(folder: str, ours: list[dict[str, Any]], context: Context) -> list[Step]:
    """The steps that leave ``ours`` as the editor's only entries for this extension."""
    steps: list[Step] = []
    path = os.path.join(folder, ".obsolete")
    obsolete = read_json(path, context)
    if any(map(_FOLDER.match, obsolete)):
        steps.append(_write(path, {k: v for k, v in obsolete.items() if not _FOLDER.match(k)}))
    path = context.disk.real(os.path.join(folder, "extensions.json"))
    # An editor that has no list makes one from the folders. A list of ours would hide the others.
    if context.disk.kind(path) != "missing":
        try:
            entries = json.loads(context.disk.read_bytes(path, _MAX_LIST))
        except (OSError, ValueError, RecursionError) as error:
            raise BadInput(f"cannot read {path}: {error}") from None
        if not isinstance(entries, list):
            raise BadInput(f"{path} is not a list of extensions")
        others = [each for each in entries if lookup(each, "identifier", "id") != ID]
        steps.append(_write(path, others + ours))
    return steps


def _write(path: str, document: object) -> Write:
    """Spelled as the editor spells it, so that taking our entry out gives back the same bytes."""
    return Write(path, json.dumps(document, ensure_ascii=False, separators=(",", ":")))
