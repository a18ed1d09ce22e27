"""One odd file in a stranger's repository costs nothing but itself."""

import tomllib

import pytest

from pyroost.locators.disk.formats import (
    parse_toml,
    parse_yaml,
    read_json,
    read_lines,
    read_toml,
    read_yaml,
)
from pyroost.locators.disk.syscalls import MAX_NESTING
from pyroost.locators.scripts.metadata import MetadataError, parse_script
from pyroost.locators.search.walk import walk
from tests.support.inprocess import call, context_for
from tests.support.trees import REAL_PYTHON, installation, script, venv, write


def with_warnings(function, context):
    return call(lambda: (function(), context.disk.notes.warnings))


def read_environment_file(path, context):
    return read_yaml(path, context, mentioning=("name",))


ODD_FILES = {
    "large TOML": (read_toml, "a = 1\n" + "#" * (512 << 10), "larger than 512 KiB"),
    "dotted key": (read_toml, "a." * 8000 + "a = 1", "more than 32 parts"),
    "dotted table": (read_toml, "[" + "a . " * 8000 + "a]", "more than 32 parts"),
    "quoted key": (read_toml, "x = {" + '"\\".".\'.\'.' * 4000 + "a = 1}", "more than 32 parts"),
    "nested TOML": (read_toml, "a = " + "[" * 100_000, "recursion"),
    "large YAML": (read_environment_file, "name: " + "x" * (128 << 10), "larger than 128 KiB"),
    "nested YAML": (read_environment_file, "name: " + "[" * 100_000, "more than 32 levels"),
    "aliases": (read_environment_file, "name: &a x\nb: [" + "*a," * 200 + "]", "100 aliases"),
    "large JSON": (read_json, "{}" + " " * (4 << 20), "larger than 4 MiB"),
    "nested JSON": (read_json, "[" * 1_000_000, "recursion"),
    "many lines": (read_lines, "3.12\n" * 60_000, "larger than 256 KiB"),
}


@pytest.mark.parametrize(("read", "text", "cause"), ODD_FILES.values(), ids=ODD_FILES)
def test_a_file_past_its_limit_reads_as_empty_and_is_named(tmp_path, read, text, cause):
    file, context = str(write(tmp_path / "file", text)), context_for(tmp_path)
    document, [warning] = with_warnings(lambda: read(file, context), context)
    assert not document
    assert warning.startswith(f"ignored {file}: ")
    assert cause in warning


def test_a_limit_holds_though_the_file_was_read_under_a_higher_one(tmp_path):
    file, context = str(write(tmp_path / "file", "x" * 2048)), context_for(tmp_path)
    texts = call(lambda: [context.disk.text(file, limit) for limit in (1024, 2048, 1024)])
    assert texts == [None, "x" * 2048, None]


def test_what_is_just_within_the_limits_is_read():
    text = f"{'.'.join('a' * MAX_NESTING)} = 1\nb = [{'1.5, ' * 100}]\n# {'.' * 100}"
    assert parse_toml(text) == tomllib.loads(text)
    assert parse_yaml("[" * MAX_NESTING + "]" * MAX_NESTING)


def test_a_script_s_block_has_the_limits_of_toml():
    source = "# /// script\n# dependencies = []\n# " + "a." * 8000 + "a = 1\n# ///\n"
    with pytest.raises(MetadataError, match=r"job\.py, line 3: bad TOML: a key has more than 32"):
        parse_script(source.encode(), "job.py")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".venv", "a/" * 500_000),
        (".venv", "../m/" * 10_000),
        ("pyproject.toml", "[tool.hatch.envs.default]\npath = '" + "a/" * 200_000 + "'"),
        ("environment.yml", "prefix: " + "a/" * 50_000),
    ],
    ids=lambda value: value[:15],
)
def test_an_endless_path_costs_no_healthy_neighbour(tmp_path, name, text):
    base, code = installation(tmp_path / "base"), tmp_path / "code"
    healthy = {str(venv(code / each / ".venv", base, "3.12.1")) for each in "az"}
    write(code / "m/pyproject.toml")
    write(code / "m" / name, text)
    context = context_for(tmp_path, workspaces=[code])
    found, warnings = with_warnings(lambda: list(walk(context.workspaces, context)), context)
    assert {record.prefix for _, record in found} == healthy
    assert warnings[0].startswith("ignored ")
    assert str(code / "m") in warnings[0]
    assert max(map(len, warnings)) < 400


@pytest.mark.slow
@pytest.mark.parametrize("asking", ['"{pyroost}" which', '"{helper}"'], ids=["itself", "helper"])
def test_a_wrapper_that_asks_pyroost_for_the_interpreter_is_not_given_itself(machine, asking):
    [pyroost] = machine.command()
    helper = script(machine.folder / "helper", f'exec "{pyroost}" which')
    count = write(machine.folder / "count")
    body = f"""read rounds < "{count}"; echo "x$rounds" > "{count}"
        [ "$rounds" = xxx ] && exit 9
        exec "$({asking.format(pyroost=pyroost, helper=helper)})" "$@" """
    wrapper = script(machine.bin / "python3", body)
    (machine.bin / "python3.0").symlink_to(REAL_PYTHON)
    done = machine.run("which", "--deadline", "30")
    assert done.returncode == 0
    assert done.stdout.strip() != str(wrapper)
    assert count.read_text().count("x") <= 1
