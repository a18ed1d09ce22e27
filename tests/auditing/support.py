"""Advisories as OSV writes them."""

import json
import zipfile


def advisory(id, name, *events, versions=None, **fields):
    """``fixed=`` is short for the usual range. Other fields go into the record."""
    if "fixed" in fields:
        events = ({"introduced": "0"}, {"fixed": fields.pop("fixed")})
    ranges = [{"type": "ECOSYSTEM", "events": events}] if events else None
    package = {"ecosystem": "PyPI", "name": name}
    affected = [{"package": package, "ranges": ranges, "versions": versions}]
    return {"id": id, "affected": affected, **fields}


def write_database(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for number, record in enumerate(records):
            archive.writestr(
                f"{number}.json", json.dumps(record) if isinstance(record, dict) else record
            )
    return path


def audited(machine, *words, **options):
    """``audit --json``: the report, and how the command ended."""
    done = machine.run("audit", "--json", *words, **options)
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done
