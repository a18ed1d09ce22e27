import json
import re
import tempfile
import tomllib
from datetime import datetime
from pathlib import Path

from hypothesis import example, given
from hypothesis import strategies as st

from pyroost.locators.scripts import routing
from pyroost.locators.scripts.cache import parse_sidecar
from pyroost.locators.scripts.metadata import MetadataError, NoBlock, ScriptMetadata, parse_script
from tests.fuzz.inputs import damaged, soup
from tests.support.inprocess import call, context_for

# The canonical expression of PEP 723, which is in the public domain.
BLOCK = re.compile(r"(?m)^# /// (?P<type>[a-zA-Z0-9-]+)$\s(?P<content>(^#(| .*)$\s)+)^# ///$")
CONTENT = ["#", "# ", '# dependencies = ["a"]', "# dependencies = [", '#  "b>1",', "# ]", "# # x"]
CONTENT += ['# requires-python = ">=3"', "# [tool.x]", '# x = """\n# ///\n# """', "# y = 1"]
OUTSIDE = st.lists(
    st.sampled_from(["", "x = 1", "# ///", "#///", "# a", " # /// script"]), max_size=3
)
SCRIPTS = st.tuples(
    OUTSIDE,
    st.just(["# /// script"]),
    st.lists(st.sampled_from([*CONTENT, "#x"]), min_size=1, max_size=4, unique=True),
    st.sampled_from([["# ///"]] * 4 + [[], ["# ////"]]),
    OUTSIDE,
).map(lambda parts: "".join(f"{line}\n" for part in parts for line in part))
CODINGS = ["latin-1", "utf-16", "utf-7", "hex", "rot13", "idna", "punycode", "undefined", "cp037"]
HOSTILE = [b"\r", b"\0", b"\x1b[2J", b"\\n", b"\\u001b", b"\xff\xfe", b"\xef\xbb\xbf", b"[" * 2000]
HOSTILE += [b"9" * 5000, b"(" * 2000, b";", b" @ ", b"\n# /// script\n", b"\n# ///\n", b"\xc2\x85"]
SPECIFIERS = soup(
    ">=3", "===", "==3.*", "a", ",", " ", "\n", "\x1b", "\0", "\x85", "9" * 5000, size=4
)
FIELDS = st.builds(
    lambda field, text: f"# /// script\n# {field % json.dumps(text)}\n# ///\n".encode(),
    st.sampled_from(["requires-python = %s", "dependencies = [%s]", "%s = 1"]),
    SPECIFIERS | SPECIFIERS.map("a{}".format),
)

STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", re.ASCII)
WORDS = soup("/", "/usr", "3.12", " ", "\n", "é", "\udcff", size=3)
STAMPS = st.datetimes().map(lambda moment: moment.isoformat(timespec="milliseconds"))
SIDECARS = st.fixed_dictionaries(
    {
        "schemaVersion": st.sampled_from([1, 1, 1, 1, 1.0, 2, True, "1"]),
        "baseInterpreterPath": st.just("/bin/python") | WORDS,
        "baseInterpreterVersion": st.just("3.12.1") | WORDS,
        "lastUsedAt": st.builds("{}{}".format, STAMPS, st.sampled_from([*"ZZZZz1", "", "+23:00"])),
    },
    optional={"more": WORDS},
).map(lambda fields: json.dumps(fields).encode())
JSON_PIECES = (b"9", b"0", b"24", b" ", b"\\u0000", b"\\ud800", b"[" * 5000, b"9" * 5000, b"-")


def outcome(data):
    try:
        return parse_script(data, "a.py")
    except MetadataError as error:
        return type(error)


def as_the_pep_reads(text):
    if not (block := BLOCK.search(text)):
        return NoBlock
    try:
        table = tomllib.loads("".join(f"{line[2:]}\n" for line in block["content"].splitlines()))
    except tomllib.TOMLDecodeError:
        return MetadataError
    return ScriptMetadata(tuple(table.get("dependencies", ())), table.get("requires-python"))


@given(SCRIPTS, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_a_block_reads_as_the_pep_reads_it(text, ending, encoding):
    if "# /// script\n# ///\n" not in text:  # the PEP's words allow an empty block; its code not
        assert outcome(text.replace("\n", ending).encode(encoding)) == as_the_pep_reads(text)


@given(st.none() | st.sampled_from(CODINGS), damaged(SCRIPTS.map(str.encode), *HOSTILE) | FIELDS)
@example(None, b'# /// script\n# requires-python = "===\\u001b[2J"\n# ///\n')
@example(None, b'# /// script\n# requires-python = ">=3,\\n<4"\n# ///\n')
def test_any_script_gives_printable_metadata_or_a_printable_error(coding, data):
    data = (f"# coding: {coding}\n".encode() if coding else b"") + data
    try:
        metadata = parse_script(data, "a.py")
    except MetadataError as error:
        assert str(error).startswith("a.py") and str(error).isprintable()
        if line := re.match(r"a\.py, line (\d+)", str(error)):
            assert 1 <= int(line[1]) <= len(data.splitlines())
    else:
        words = [*metadata.dependencies, metadata.requires_python or ""]
        assert "".join(words).replace("\t", " ").isprintable()


def as_the_format_reads(data):
    try:
        fields = json.loads(data)
        base, version = fields["baseInterpreterPath"], fields["baseInterpreterVersion"]
        schema, stamp = fields["schemaVersion"], fields["lastUsedAt"]
        moment = datetime.strptime(stamp, "%Y-%m-%dT%H:%M:%S.%f%z")
        tidy = base == base.strip() and version == version.strip() != ""
        sound = schema == 1 and schema is not True and base[:1] == "/" and STAMP.fullmatch(stamp)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return (base, version, moment) if tidy and sound else None


@given(damaged(SIDECARS, *JSON_PIECES))
def test_a_sidecar_is_valid_exactly_if_it_keeps_the_rules(data):
    sidecar = parse_sidecar(data)
    read = sidecar and (sidecar.base, sidecar.version, sidecar.last_used)
    assert read == as_the_format_reads(data)
    if sidecar:
        assert parse_sidecar(sidecar.encode()) == sidecar


@given(damaged(WORDS.map(lambda path: routing.encode_association("/a", path)), *JSON_PIECES))
def test_an_association_is_what_was_stored_or_an_error_that_names_its_file(data):
    with tempfile.TemporaryDirectory() as folder:
        context, script = context_for(Path(folder)), f"{folder}/a.py"
        file = Path(call(routing.association_file, script, context))
        file.parent.mkdir(parents=True)
        file.write_bytes(data)
        try:
            interpreter = call(routing.read_association, script, context)
        except routing.UnreadableAssociation as error:
            assert str(file) in str(error)
        else:
            assert interpreter == json.loads(data)["interpreter"]
            assert interpreter.startswith("/")
