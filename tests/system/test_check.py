"""--check reports each program in bugs/ with its lines, is silent on the twins, and writes what it found."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("bugs")


@dataclass
class Bug:
    source: Path
    name: str
    rule: str
    lines: list[int]


def read_bugs(source):
    """A case's marked lines are those since the end of the case before it."""
    marked, current = [], None
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if line.endswith("// <-"):
            marked.append(number)
        if found := re.match(r'BUG\((\w+), "(.+?)"\)', line):
            current = Bug(source, *found.groups(), marked)
        if current and (line == "}" or (found and line.endswith("}"))):
            yield current
            marked, current = [], None


BUGS = [bug for source in sorted(FOLDER.glob("*.cu")) for bug in read_bugs(source)]
BY_NAME = {bug.name: bug for bug in BUGS}


@pytest.fixture(scope="module")
def run(module_nogpu):
    def run_bug(name, *options, twin=False, status=1, env={}):  # noqa: B006
        source = BY_NAME[name].source
        program = module_nogpu.folder / source.stem
        if not program.exists():
            flags = ("-arch=sm_90", "-std=c++20", "-lineinfo", "-g", "-lcublas", "-lcuda")
            module_nogpu.build(source, *flags, name=source.stem)
        arguments = (name, "right") if twin else (name,)
        return module_nogpu.run("--gpus", "2", *options, program, *arguments, status=status, env=env)

    return run_bug


def findings(result):
    return re.findall(r"^nogpu: check: .*\[(.+)\]\n((?:.*  .*\n)*)", result.stderr, re.MULTILINE)


def test_there_are_enough_bugs():
    assert len(BY_NAME) == len(BUGS) >= 60


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_a_bug_is_reported_with_its_lines_and_its_twin_is_silent(run, bug):
    kind = bug.rule.split("/")[0].replace("hazard", "race")
    for options in (["--check"], ["--check", "--seed", "5"], [f"--check={kind}", "--threads", "1"]):
        result = run(bug.name, *options)
        places = "".join(sides for rule, sides in findings(result) if rule == bug.rule)
        assert places, result.stderr
        assert all(f"at {bug.source.name}:{line}\n" in places for line in bug.lines), result.stderr
        twin = run(bug.name, *options, twin=True, status=0)
        assert twin.stdout + twin.stderr == ""


def test_a_report_names_both_sides_and_the_memory_and_folds_repeats(run):
    result = run("stencilInPlace", "--check")
    [(rule, sides)] = findings(result)
    assert rule == "race/data"
    for deed, thread in (("read", 31), ("write", 0)):
        assert re.search(
            rf"a {deed} by kernel smooth\(.*\), block \(\d+,0,0\), thread \({thread},0,0\)", sides
        )
    assert "of the 4100-byte allocation by cudaMalloc, at bugs.cuh:" in sides
    assert result.stderr.endswith("nogpu: check: 1 finding\n")


def test_only_the_kinds_asked_for_are_checked(run):
    assert run("noBarrier", "--check=memory,stream,sync", status=0).stderr == ""
    assert run("oneBytePast", "--check=race,init", status=0).stderr == ""
    assert run("oneBytePast", status=0).stderr == ""
    assert findings(run("oneBytePast", env={"NOGPU_CHECK": "Memory"}))
    assert "unknown check 'races'" in run("leak", "--check=races", status=2).stderr


def test_a_finding_in_any_process_fails_the_run(run, module_nogpu):
    run("leak", "--check")
    module_nogpu.run("--check", "sh", "-c", "./memory leak; true", status=1)
    module_nogpu.run("--check", "sh", "-c", "./memory leak right; exit 7", status=7)


def test_the_report_is_sarif(run, module_nogpu):
    run("noBarrier", "--check=race", "--check-report", "found.sarif")
    log = json.loads((module_nogpu.folder / "found.sarif").read_text())
    assert log["version"] == "2.1.0"
    [result] = log["runs"][0]["results"]
    assert (
        log["runs"][0]["tool"]["driver"]["rules"][result["ruleIndex"]]["id"]
        == result["ruleId"]
        == "race/data"
    )
    places = [side["physicalLocation"] for side in (result["locations"][0], result["relatedLocations"][0])]
    assert sorted(place["region"]["startLine"] for place in places) == BY_NAME["noBarrier"].lines
    assert places[0]["artifactLocation"]["uri"] == (FOLDER / "race.cu").as_uri()

    run("noBarrier", "--check-report", "found.sarif", twin=True, status=0)
    assert json.loads((module_nogpu.folder / "found.sarif").read_text())["runs"][0]["results"] == []
    assert "race/found.sarif" in run("noBarrier", "--check-report", "race/found.sarif", status=2).stderr


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("race: reverse\n", 0),
        ("\ufeff# known\r\nversion: 1\r\n  RACE/Data :  rev*  # why\r\n", 0),
        ("*: race.cu", 0),
        (f"race: race.cu:{BY_NAME['noBarrier'].lines[0]}", 0),
        ("race: tile", 0),
        ("race: other\nmemory: reverse\n", 1),
    ],
)
def test_a_suppression_silences_what_it_names(run, module_nogpu, text, status):
    module_nogpu.write("known.txt", text)
    result = run("noBarrier", "--check=race", "--check-suppressions", "known.txt", status=status)
    assert (result.stderr == "") == (status == 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\nreverse", "known.txt:2: expected KIND: PATTERN"),
        ("races: x", "known.txt:1: unknown kind 'races'"),
        ("version: 2", "reads version 1 of suppression files, not 2"),
        ("r\0a\0", "UTF-16"),
    ],
)
def test_a_bad_suppression_file_is_refused(run, module_nogpu, text, cause):
    module_nogpu.write("known.txt", text)
    assert cause in run("noBarrier", "--check", "--check-suppressions", "known.txt", status=2).stderr


def test_a_source_file_gets_its_lines(nogpu):
    nogpu.write("a.cu", "int main() {\n  int* p;\n  return cudaMalloc(&p, 4);\n}\n")
    assert "the 4-byte allocation by cudaMalloc, at a.cu:3" in nogpu.run("--check", "a.cu", status=1).stderr


@pytest.mark.parametrize(
    "example", ["saxpy.cu", "mandelbrot.cu", "deferred_count.cu", "conjugate_gradient.cu -lcublas -lcusparse"]
)
def test_an_example_is_silent(nogpu, example):
    file, *flags = example.split()
    assert "nogpu:" not in nogpu.run("--check", FOLDER.parents[2] / "examples" / file, *flags).stderr
