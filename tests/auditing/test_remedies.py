"""Each owner's command is run with its real tool, and mends what was found."""

import os

import pytest

from tests.auditing.support import advisory, audited, write_database
from tests.repairing import kinds

OWNERS = [kinds.venv, kinds.uv, kinds.uv_tool, kinds.pipx]
if os.environ.get("PYROOST_EVERY_REMEDY"):  # these take minutes together
    OWNERS = [*kinds.VIRTUAL, *kinds.CONDA]


@pytest.mark.parametrize("make", OWNERS)
def test_the_remedy_mends_it(shop, make, request):
    is_conda = make in kinds.CONDA
    prefix, by_tool = make(shop, *([request.getfixturevalue("channel")] if is_conda else []))
    records = [advisory(f"PYSEC-{name}", name, fixed="2") for name in ("hello", "plugin")]
    options = ("--env", prefix, "--db", write_database(shop.home / "all.zip", *records), "--files")
    report, _ = audited(shop.machine, *options, cwd=shop.project)
    assert {each["code"] for each in report["findings"]} == {"vulnerable"}
    for finding in reversed(report["findings"]):
        shop.run("sh", "-c", finding["remedy"], cwd=shop.home)
    if not is_conda and make is not kinds.uv_script:  # the script itself pins the old one
        assert "hello==2" in shop.run(*by_tool)
    assert audited(shop.machine, *options)[0]["findings"] == []
