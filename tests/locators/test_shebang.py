import subprocess
import sys

import pytest

from pyroost.locators.layouts.shebang import parse_shebang
from tests.support.trees import link, write

BODY = "import sys; print(sys.executable)\n"
PIP = "#!/bin/sh\n'''exec' \"{}\" \"$0\" \"$@\"\n' '''\n"
UV = "#!/bin/sh\n'''exec' '{}' \"$0\" \"$@\"\n' '''\n"
CONDA = "#!/bin/sh\n'''exec' \"{}\" \"$0\" \"$@\" #'''\n"


@pytest.mark.parametrize(
    ("head", "folder"),
    [
        *((head, "plain") for head in ("#!{}\n", "#! \t{}\t-E\n", "#!/usr/bin/env {}\n")),
        *((head, "with space") for head in (PIP, UV, CONDA)),
    ],
)
def test_it_names_the_python_that_the_system_starts(tmp_path, head, folder):
    text = head.format(link(tmp_path / folder / "python3.13t", sys.executable)) + BODY
    script = write(tmp_path / "command", text)
    script.chmod(0o755)
    shebang = parse_shebang(text)
    assert shebang.python == subprocess.check_output([script], text=True).strip()
    assert text[shebang.length :] == BODY


@pytest.mark.parametrize(("head", "program"), [("#!{}\n", "/a/python\r"), (UV, "/bin/sh\r")])
def test_a_carriage_return_belongs_to_what_the_kernel_starts_and_not_to_the_python(head, program):
    shebang = parse_shebang(head.format("/a/python").replace("\n", "\r\n"))
    assert (shebang.program, shebang.python) == (program, "/a/python")


@pytest.mark.parametrize("text", ["#!", "#!/bin/sh\n", "#!/a/python-config\n", UV.format("it's")])
def test_other_scripts_name_no_python(text):
    assert parse_shebang(text).python is None
