"""examples/upgrade/walk.sh, and the evidence that it leaves."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

from conftest import Nogpu

WALK = Path(__file__).parents[2] / "examples/upgrade/walk.sh"


def test_walk(nogpu: Nogpu) -> None:
    output = nogpu.execute(WALK, env={"PATH": f"{nogpu.path.parent}:{os.environ['PATH']}"}).stdout
    for request in range(4):
        scores = sorted((at * 37 % 10007 + 100 * request for at in range(10007)), reverse=True)
        total = sum(score for score in scores if score >= 10007 // 2)
        assert output.count(f"total {total}, best {scores[0]} {scores[1]} {scores[2]}\n") == 2

    cells = ElementTree.parse(nogpu.folder / "matrix.xml").iter("testcase")
    failures = {cell.attrib["name"]: cell.findtext("failure", "")[:9] for cell in cells}
    assert failures == {
        "h100, R580, nvswitch": "error 900",
        "h100, R615, nvswitch": "error 900",
        "h100, R620, nvswitch": "",
        "b200, R580, nvswitch": "error 222",
        "b200, R615, nvswitch": "error 222",
        "b200, R620, nvswitch": "",
        "rubin, R580, nvswitch": "error 100",
        "rubin, R615, nvswitch": "error 222",
        "rubin, R620, nvswitch": "",
    }

    comparison = json.loads(nogpu("compare", "--json", "before.json", "after.json").stdout)
    measures = {each["id"]: (each["a"], each["b"]) for each in comparison["performance"]["measures"]}
    assert (measures["round-trips"], measures["launch-calls"][1]) == ((4, 0), 1)
    assert measures["host-waits"][0] - measures["host-waits"][1] == 4
    assert (comparison["behaviour"]["verdict"], comparison["performance"]["verdict"]) == (
        "changed",
        "improved",
    )
