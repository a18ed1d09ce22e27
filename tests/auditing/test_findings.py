"""What the audit's errand finds in an environment's files."""

import ast
import os
import re
import zipfile
from pathlib import Path

import msgspec
import pytest

from pyroost.features.audit.advisories import build_index
from pyroost.features.audit.findings import Query, examine
from tests.auditing.support import advisory, write_database
from tests.inventory.support import LIBRARY, age, conda_record, dist_info, isolated_venv, venv_with
from tests.repairing.index import write_wheel
from tests.support.inprocess import call, context_for, identified
from tests.support.trees import REAL_VERSION, conda_environment, installation, link, write

RECORDS = (advisory("PYSEC-1", "old", fixed="2"), advisory("MAL-1", "evil", {"introduced": "0"}))
APPORT = """\
# install the apport exception handler if available
try:
    import apport_python_hook
except ImportError:
    pass
else:
    apport_python_hook.install()
"""
REDIRECTOR = "from editables.redirector import RedirectingFinder as F\nF.install()\n"


@pytest.fixture
def audit(tmp_path):
    with write_database(tmp_path / "all.zip", *RECORDS).open("rb") as file:
        index = write(tmp_path / "index", b"{}\n" + msgspec.msgpack.encode(build_index(file)))

    def audit(prefix, files=False):
        context = context_for(tmp_path)
        query = Query(str(index), frozenset(), files)
        (result,) = call(examine, context, (identified(prefix, context),), query).values()
        return result

    return audit


@pytest.fixture
def site(tmp_path):
    python = installation(tmp_path / "python", REAL_VERSION)
    return isolated_venv(tmp_path / "env", python) / LIBRARY


def paths(result, site):
    return {(each.code, os.path.relpath(each.path, site)) for each in result.findings}


def gaps(result):
    return [(each.code, *each.packages) for each in result.unchecked]


def unpack(site, name, files):
    with zipfile.ZipFile(wheel := write_wheel(site.parents[3], name, "1", files)) as archive:
        archive.extractall(site)
    return wheel


def test_with_malware_no_remedy_starts_the_environment(audit, tmp_path):
    prefix = venv_with(tmp_path / "my env", old="1", evil="1")
    found = {each.code: each.remedy for each in audit(prefix).findings}
    assert found == dict.fromkeys(("malicious", "vulnerable"), f"pyroost rm '{prefix}'")


def test_what_cannot_be_judged_is_named(audit, site, tmp_path):
    dist_info(site, "old", "trunk")
    dist_info(site, "evil", "1", {"url": "file:///app", "dir_info": {"editable": True}})
    result = audit(site.parents[2])
    assert (result.findings, gaps(result)) == ([], [("editable", "evil"), ("unread", "old")])

    python = installation(tmp_path / "root/usr", REAL_VERSION)
    for name in ("old", "evil"):
        dist_info(tmp_path / "root/usr" / LIBRARY, name, "1")
    result = audit(python)
    assert [each.package for each in result.findings] == ["evil"]
    assert gaps(result) == [("distribution", "old")]


def test_a_conda_package_is_judged_by_what_it_provides(audit, tmp_path):
    prefix = conda_environment(tmp_path / "science", REAL_VERSION)
    dist_info(prefix / LIBRARY, "old", "1")
    conda_record(prefix, "py-old", "7", [f"{LIBRARY}/old-1.dist-info/METADATA"])
    conda_record(prefix, "evil", "1")
    result = audit(prefix)
    assert [(each.package, each.version) for each in result.findings] == [("old", "1")]
    assert result.findings[0].remedy.endswith(f"install --prefix {prefix} 'py-old>=2'")
    assert gaps(result) == [("conda", "evil", "python")]


@pytest.mark.parametrize(
    ("files", "flagged"),
    [
        ({"a.pth": "# import os\n../elsewhere\n", "a.start": "# nothing\n"}, None),
        ({"sitecustomize.py": APPORT.replace("\n", "\r\n")}, None),
        ({"a.pth": "import _a", "_a.py": REDIRECTOR + "F.map_module('a', '/a.py')"}, None),
        ({"a.pth": "import _a", "_a.py": REDIRECTOR + "F.map_module('a', run())"}, "a.pth"),
        ({"a.pth": "import _a; run()", "_a.py": REDIRECTOR}, "a.pth"),
        ({"a.pth": "import _a\f; run()", "_a.py": REDIRECTOR}, "a.pth"),
        ({"a.pth": "import _a", "_a.py": REDIRECTOR, "_a/__init__.py": "run()"}, "a.pth"),
        ({"a.pth": "import _a", "_a.py": REDIRECTOR, "_a.abi3.so": ""}, "a.pth"),
        ({"_virtualenv.pth": "import _virtualenv", "_virtualenv.py": "run()"}, "_virtualenv.pth"),
        ({"distutils-precedence.pth": "\ufeffimport\tos\r\n"}, "distutils-precedence.pth"),
        ({".hidden.pth": "import os"}, ".hidden.pth"),
        ({"a.start": "package:run\n"}, "a.start"),
        ({"sitecustomize.py": APPORT + "run()"}, "sitecustomize.py"),
        ({"usercustomize/__init__.py": ""}, "usercustomize/__init__.py"),
        ({"a.pth": "more", "more/sitecustomize.pyc": ""}, "more/sitecustomize.pyc"),
    ],
)
def test_start_up_code_is_known_by_its_content(audit, site, files, flagged):
    for name, text in files.items():
        write(site / name, text)
    expected = {("start-up-code", flagged)} if flagged else set()
    result = audit(site.parents[2])
    assert paths(result, site) == expected
    doubts = [("unread", f"{site / flagged} runs code that may add packages")] if flagged else []
    assert [(each.code, each.reason) for each in result.unchecked] == doubts


def test_start_up_code_is_listed_even_if_a_package_owns_it(audit, site, tmp_path):
    unpack(site, "lite", {"lite_init.pth": "import os"})
    in_the_base = write((tmp_path / "python" / LIBRARY).with_name("sitecustomize.py"), "run()")
    found = {each.path: each.package for each in audit(site.parents[2]).findings}
    assert found == {str(site / "lite_init.pth"): "lite", str(in_the_base): None}


def test_it_moves_no_access_time(audit, tmp_path):
    prefix = conda_environment(tmp_path / "science", REAL_VERSION)
    (prefix / LIBRARY).mkdir(parents=True)
    unpack(prefix / LIBRARY, "old", {"old/__init__.py": "", "old.pth": "import old\nold"})
    paths = [prefix / LIBRARY, (prefix / LIBRARY).parent, *(prefix / LIBRARY).rglob("*")]
    age(prefix, 100)
    before = [path.stat().st_atime for path in paths]
    assert audit(prefix, files=True).findings
    assert [path.stat().st_atime for path in paths] == before


def test_edited_and_missing_files_are_found(audit, site, tmp_path):
    names = ["same.py", "edited.py", "gone.py", "pipe.py", "linked.py", "shared.py"]
    script = {"../../../bin/tool": "#!/env/python\nrun()\n"}
    with zipfile.ZipFile(
        write_wheel(tmp_path, "a", "1", dict.fromkeys(names, "1") | script)
    ) as file:
        file.extractall(site)
    write(site / "../../../bin/tool", "#!/env/python -E\nrun()\n")
    unpack(site, "b", {"shared.py": "b's", "__pycache__/b.cpython-311.pyc": "", "b.py": ""})
    write(site / "__pycache__/b.cpython-311.pyc", "made again")
    write(site / "edited.py", "2")
    for name in ("gone.py", "pipe.py", "linked.py"):
        (site / name).unlink()
    os.mkfifo(site / "pipe.py")
    link(site / "linked.py", write(tmp_path / "cache/linked.py", "1"))
    dist_info(site, "bare", "1")
    assert audit(site.parents[2]).findings == []
    result = audit(site.parents[2], files=True)
    expected = {("altered", "edited.py"), ("altered", "pipe.py"), ("missing", "gone.py")}
    assert (paths(result, site), gaps(result)) == (expected, [("no-record", "bare")])


def test_a_pip_that_was_bundled_patched_is_not_altered(audit, site, tmp_path):
    unpack(site, "pip", {"pip/a.py": "1", "pip/b.py": "1"})
    bundled = (tmp_path / "python" / LIBRARY).with_name("ensurepip") / "_bundled"
    bundled.mkdir(parents=True)
    write_wheel(bundled, "pip", "1", {"pip/a.py": "patched", "pip/b.py": "1"})
    for name in "ab":
        write(site / f"pip/{name}.py", "patched")
    assert paths(audit(site.parents[2], files=True), site) == {("altered", "pip/b.py")}


def test_the_real_setuptools_hooks_raise_no_alarm(audit, site, zoo):
    theirs = next(Path(zoo.environments["conda-base"]["prefix"]).glob("lib/*/site-packages"))
    for name in ("distutils-precedence.pth", "_distutils_hack/__init__.py"):
        write(site / name, (theirs / name).read_bytes())
    source = (theirs / "setuptools/command/editable_wheel.py").read_text()
    template = ast.literal_eval(re.search(r'_FINDER_TEMPLATE = (""".*?""")', source, re.DOTALL)[1])
    write(site / "_app.py", template.format(name="app", mapping={"app": "/it's"}, namespaces={}))
    write(site / "app.pth", "import _app; _app.install()")
    result = audit(site.parents[2])
    assert (result.findings, result.unchecked) == ([], [])
