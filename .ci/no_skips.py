"""Fail if pytest's JUnit report shows a test that was skipped, however that came about."""

import sys
from xml.etree import ElementTree

try:
    cases = list(ElementTree.parse(sys.argv[1]).iter("testcase"))
except ElementTree.ParseError:
    sys.exit("pytest left no report")
skips = [
    f"skipped: {case.get('classname')}.{case.get('name')}: {skip.get('message')}"
    for case in cases
    for skip in case.iter("skipped")
]
sys.exit("\n".join(skips) or None)
