"""Leaving out an export's pins changes neither its name and prefix, nor the parser's errors."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyroost.locators.disk.formats import parse_yaml
from pyroost.locators.tools.conda import parse_without_pins

PINS = ("_libgcc_mutex=0.1=main", "conda-forge::numpy=2.1", "scipy >=1.2,<2", "torch==2.1+cpu")
ODD_LINES = (
    *("  - pip:", "  - a: b", "  - 'open", "  - closed'", "  - [a,", "  - b]", "  - &x pin"),
    *("  - |", "    deeper", " shallower", "  # note", "", "  - a:", "\t- tab", "---"),
    *("name: *x", "name: late", "prefix: /opt/x", "dependencies:", "  - \x01"),
)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("indent", ["", "  "])
def test_an_export_is_parsed_without_its_pins(indent, ending):
    lines = ["name: science", "dependencies:", *(f"{indent}- {pin}" for pin in PINS * 50)]
    lines += [f"{indent}- pip:", *(f"{indent}  - {pin}" for pin in PINS), "prefix: /opt/a b", ""]
    assert parse_without_pins(ending.join(lines)) == {
        "name": "science",
        "dependencies": [PINS[0], {"pip": [PINS[0]]}],
        "prefix": "/opt/a b",
    }


def outcome(parse, text):
    try:
        return {key: value for key, value in parse(text).items() if key in ("name", "prefix")}
    except ValueError as error:
        return str(error)


pins = st.builds("{}- {}".format, st.sampled_from(["  ", "  ", "", "    "]), st.sampled_from(PINS))
runs = pins.map(lambda pin: f"{pin}\n{pin}\n{pin}")


def export(
    name="science", channel="conda-forge", pins=PINS, pip="    ", prefix="/opt/x", ending="\n"
):
    lines = [f"name: {name}", *(["channels:", f"  - {channel}"] if channel else [])]
    lines += ["dependencies:", *(f"  - {pin}" for pin in pins)]
    lines += ["  - pip:", *(f"{pip}- {pin}" for pin in PINS)] if pip else []
    return ending.join([*lines, *([f"prefix: {prefix}"] if prefix else []), ""])


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("prefix", ["/opt/conda/envs/science", r"C:\conda\envs\science"])
def test_a_file_just_as_conda_wrote_it_needs_no_parser(prefix, ending):
    text = export(prefix=prefix, ending=ending)
    assert parse_without_pins(text) == {"name": "science", "prefix": prefix}


exports = st.builds(
    export,
    name=st.sampled_from(["a", "3.10", "null", "no", "a b", "a #b", "'a'", "a:", "a: b", "é", ""]),
    channel=st.sampled_from([None, "defaults", "https://example.org/x", "a: b", "[", "a:"]),
    pins=st.lists(
        st.sampled_from([*PINS, "a: b", "a:", "a :: b", "a:: b", "'b", "*x"]), max_size=3
    ),
    pip=st.sampled_from([None, "  ", "    ", "      ", " "]),
    prefix=st.sampled_from([None, "/a", "/a b", "/a #b", "/a:", "C:\\a", "C:", "~/a"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)


@settings(max_examples=400)
@given(exports)
def test_the_whole_parser_agrees_on_what_looks_like_an_export(text):
    assert outcome(parse_without_pins, text) == outcome(parse_yaml, text)


@settings(max_examples=150)
@given(st.lists(runs | st.sampled_from(ODD_LINES), max_size=5))
def test_the_whole_parser_agrees(lines):
    text = "\n".join(["name: first", "dependencies:", *lines, ""])
    assert outcome(parse_without_pins, text) == outcome(parse_yaml, text)
