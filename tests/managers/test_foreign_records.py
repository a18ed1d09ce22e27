"""What a plug-in may return."""

from pathlib import Path

import pytest

from pyroost import Environment, Tool
from pyroost.locators.layouts.foreign import InvalidRecord, adopt, validate
from pyroost.supervision import wire
from tests.support.inprocess import call, context_for, identified
from tests.support.trees import link, venv


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"prefix": None}, "neither a prefix nor an executable"),
        ({"prefix": "env"}, "not an absolute path"),
        ({"prefix": "/a\0b"}, "not an absolute path"),
        ({"aliases": ["python"]}, "not an absolute path"),
        ({"aliases": "/env/bin/python"}, "aliases"),
        ({"name": b"bytes"}, "name"),
        ({"name": "x" * 40_000}, "characters"),
        ({"version": 3.12}, "version"),
        ({"version": "latest"}, "not a Python version"),
        ({"tool": "nix"}, "tool"),
        ({"arch": object()}, "invalid record"),
    ],
)
def test_invalid_record_is_refused_with_the_cause(fields, said):
    with pytest.raises(InvalidRecord, match=said):
        validate(Environment(**{"prefix": "/env", **fields}))


def test_paths_and_odd_text_reach_the_host_unchanged():
    record = validate(Environment(prefix=Path("/caf\udce9"), name="\ud800\n", tool=Tool("nix")))
    assert (record.prefix, record.name) == ("/caf\udce9", "\ud800\n")
    assert wire.decode(wire.encode(record), Environment) == record


def test_adopted_record_gets_our_id_and_details_whatever_its_spelling(tmp_path):
    context, prefix = context_for(tmp_path), venv(tmp_path / "env")
    given = Environment(id="mine", manager="conda", prefix=str(link(tmp_path / "link", prefix)))
    record, ours = call(adopt, given, "nix", context), identified(prefix, context)
    assert (record.manager, record.kind) == ("nix", "nix")
    assert (record.id, record.prefix, record.version) == (ours.id, ours.prefix, ours.version)
