"""``doctor`` names an editable install whose folder is gone."""

from pyroost.features.doctor.diagnosis import find_package_faults
from pyroost.features.doctor.findings import Findings
from tests.inventory.support import LIBRARY, dist_info, isolated_venv
from tests.support.inprocess import call, context_for, identified


def test_only_the_one_that_is_gone_is_a_finding(tmp_path):
    prefix, context = isolated_venv(tmp_path / "env"), context_for(tmp_path)
    (tmp_path / "here").mkdir()
    for name in ("here", "away"):
        origin = {"url": (tmp_path / name).as_uri(), "dir_info": {"editable": True}}
        dist_info(prefix / LIBRARY, name, "1", origin)
    records, findings = (identified(prefix, context),), Findings()
    findings.of_packages(records, call(find_package_faults, context, records))
    [finding] = findings.all()
    assert (finding.code, finding.path) == ("source-missing", str(prefix))
    assert str(tmp_path / "away") in finding.message
