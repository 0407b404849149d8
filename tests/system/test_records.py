"""--record, --trace, `nogpu compare` and `nogpu matrix`."""

import json
import os
import signal
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest
from conftest import BUILD, Argument, Nogpu

HERE = Path(__file__).parent
STORED = HERE / "stored/record-1.json"
KERNEL = "void add<int>(int*, int)"
HOSTILE = '</pre><script>alert(1)</script><img src=x onerror="alert(2)">]]>&amp;'
# nogpu's own driver stands where a real one would be.
AS_IF_REAL = {"LD_LIBRARY_PATH": str(BUILD / "lib")}


@pytest.fixture(scope="module")
def program(module_nogpu: Nogpu) -> Path:
    return module_nogpu.build(HERE / "recorded.cu")


def load(nogpu: Nogpu, name: Argument) -> Any:
    return json.loads((nogpu.folder / name).read_text())


def record(nogpu: Nogpu, *command: Argument, name: str = "run.json", **options: Any) -> Any:
    nogpu.run("--record", name, *command, **options)
    return load(nogpu, name)


def edited(nogpu: Nogpu, name: str, **changes: Any) -> Path:
    return nogpu.write(name, json.dumps(load(nogpu, STORED) | changes))


def verdicts(nogpu: Nogpu, *arguments: Argument) -> tuple[str, str]:
    result = nogpu("compare", "--json", *arguments, status=None)
    comparison = json.loads(result.stdout)
    both = comparison["behaviour"]["verdict"], comparison["performance"]["verdict"]
    assert result.returncode == int("regressed" in both)
    return both


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.tags: set[str] = set()
        self.text = ""
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags |= {tag} | {name for name, _ in attrs}

    def handle_data(self, data: str) -> None:
        self.text += data


def test_record(nogpu: Nogpu, program: Path) -> None:
    run = record(nogpu, "--gpu", "b200", program)
    assert (run["format"], run["version"], run["clock"], run["exit_status"]) == ("nogpu-record", 1, "cpu", 0)
    assert (run["machine"]["target"], run["machine"]["cuda_version"]) == ("sm_100", 13050)
    assert run["libraries"]["libcudart"].startswith("nogpu ")
    assert (run["default_stream"], run["targets"], run["features"]) == (
        ["legacy"],
        ["compute_90", "sm_90"],
        ["graphs"],
    )
    assert run["capture"] == {"begun": 1, "ended": 1, "refusals": 0}
    assert [(each["name"], each["launches"], each["images"]) for each in run["kernels"]] == [
        (KERNEL, 3, [{"image": "compute_90", "path": "jit"}])
    ]
    assert run["launches"] == {"calls": 3, "kernels": 3, "graphs": 2}
    assert run["transfers"] == {
        way: {"count": 1, "bytes": 128} for way in ("device_to_host", "host_to_device")
    }
    assert (run["host_waits"]["count"], run["host_waits"]["round_trips"]) == (4, 1)
    assert run["device"]["idle_gaps"] >= 2 and run["device"]["busy_seconds"] < run["seconds"]
    assert 64 << 20 <= run["peak_memory_bytes"] < 80 << 20
    assert (run["outputs"]["stdout"]["start"], run["errors"], run["unseen"]) == ("done\n", [], {})
    assert run.keys() >= load(nogpu, STORED).keys()


def test_children_and_per_thread_streams_are_recorded(nogpu: Nogpu, program: Path) -> None:
    other = nogpu.build(HERE / "recorded.cu", "-arch=sm_90", "--default-stream=per-thread")
    nogpu.run(
        "sh",
        "-c",
        '"$0" && cd / && "$1" run "$2"',
        program,
        nogpu.path,
        other,
        env={"NOGPU_RECORD": "run.json"},
    )
    run = load(nogpu, "run.json")
    assert (run["launches"]["kernels"], run["default_stream"]) == (6, ["legacy", "per-thread"])


def test_python_packages_are_recorded(nogpu: Nogpu) -> None:
    run = record(nogpu, sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)")
    assert run["python_packages"]["pytest"] == pytest.__version__


def test_a_crash_is_recorded_and_passed_on(nogpu: Nogpu, program: Path) -> None:
    run = record(nogpu, program, "fault", status=-signal.SIGABRT)
    assert run["exit_status"] == 128 + signal.SIGABRT
    assert [error["code"] for error in run["errors"]] == [700] and "add" in run["errors"][0]["reason"]


def test_streams_signals_and_status_are_the_programs(nogpu: Nogpu) -> None:
    result = nogpu(
        "run", "--record", "run.json", "sh", "-c", "cat; echo err >&2; exit 7", stdin="in" * 99999, status=7
    )
    assert (result.stdout, result.stderr) == ("in" * 99999, "err\n")
    assert nogpu.execute("sh", "-c", '"$0" run --record run.json yes | head -1', nogpu.path).stdout == "y\n"

    script = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"
    command: list[Argument] = [nogpu.path, "run", "--record", nogpu.folder / "run.json", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=nogpu.environment) as process:
        assert process.stdout and process.stdout.readline() == b"ready\n"
        process.terminate()
        assert process.wait() == load(nogpu, "run.json")["exit_status"] == 9


def test_an_unwritable_record_stops_the_run_before_it_starts(nogpu: Nogpu) -> None:
    result = nogpu.run("--record", nogpu.write("file", "") / "run.json", "echo", "ran", status=2)
    assert result.stdout == "" and "Not a directory" in result.stderr


@pytest.mark.parametrize("real", [False, True])
def test_trace(nogpu: Nogpu, program: Path, real: bool) -> None:
    nogpu.run(*["--real"] * real, "--trace", "trace.json", program, env=AS_IF_REAL if real else {})
    events = load(nogpu, "trace.json")["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    slices = {event["name"]: event for event in reversed(events) if event["ph"] in "Xi"}
    assert any("CPU times" in event["args"]["name"] for event in events if event["name"] == "process_name")
    assert any("stream" in tracks[event["tid"]] for event in events if event["name"] == KERNEL)
    assert "NVTX" in tracks[slices["half way"]["tid"]]
    everything, kernel = slices["all <b>"], slices[KERNEL]
    assert (
        everything["ts"] < kernel["ts"] < kernel["ts"] + kernel["dur"] < everything["ts"] + everything["dur"]
    )


def test_recording_in_front_of_a_driver(nogpu: Nogpu, program: Path) -> None:
    run = record(nogpu, "--real", program, "error", env=AS_IF_REAL)
    assert run["clock"] == "cpu" and run["machine"]["gpu"] == "NVIDIA H100 80GB HBM3"
    assert [(each["name"], each["launches"]) for each in run["kernels"]] == [(KERNEL, 1)]
    assert run["launches"] == {"calls": 3, "kernels": 1, "graphs": 2} and "launches.kernels" in run["unseen"]
    assert run["transfers"] == {
        way: {"count": 1, "bytes": 128} for way in ("device_to_host", "host_to_device")
    }
    assert (run["host_waits"]["count"], run["host_waits"]["round_trips"]) == (4, 1)
    assert (run["peak_memory_bytes"], run["targets"]) == (64 << 20, ["compute_90", "sm_90"])
    assert [(error["code"], error["call"]) for error in run["errors"]] == [(1, "cuMemFree_v2")]
    assert run["device"]["busy_seconds"] > 0


FINDS_FUNCTIONS = """
import ctypes as c
driver, found = c.CDLL("libcuda.so.1"), c.c_void_p()
driver.cuInit(0)
assert driver.cuGetProcAddress_v2(b"cuStreamSynchronize", c.byref(found), 13000, c.c_uint64(2), None) == 0
assert found.value == c.cast(driver.cuStreamSynchronize_ptsz, c.c_void_p).value
print(c.CFUNCTYPE(c.c_int, c.c_void_p)(found.value)(None))
"""


def test_functions_found_by_name_pass_through_the_recorder(nogpu: Nogpu) -> None:
    run = record(nogpu, "--real", sys.executable, "-c", FINDS_FUNCTIONS, env=AS_IF_REAL)
    assert [(error["code"], error["call"]) for error in run["errors"]] == [(201, "cuStreamSynchronize")]


@pytest.mark.parametrize(
    ("options", "mode", "expected"),
    [
        ([], "", ("same", "same")),
        ([], "wrong", ("regressed", "same")),
        ([], "error", ("regressed", "same")),
        ([], "waits", ("same", "regressed")),
        (["--gpu", "b200"], "", ("regressed", "same")),
        (["--gpu", "b200", "--driver", "580"], "", ("regressed", "unknown")),
    ],
)
def test_behaviour_and_performance_are_kept_apart(
    nogpu: Nogpu, program: Path, options: list[str], mode: str, expected: tuple[str, str]
) -> None:
    record(nogpu, *options, program, mode, status=None)
    assert verdicts(nogpu, STORED, "run.json") == expected


def test_cpu_times_never_decide_and_never_meet_gpu_times(nogpu: Nogpu) -> None:
    assert verdicts(nogpu, STORED, edited(nogpu, "slow.json", seconds=1000)) == ("same", "same")
    slow, fast, near = (
        edited(nogpu, f"{seconds}.json", clock="gpu", seconds=seconds) for seconds in (100, 50, 105)
    )
    assert verdicts(nogpu, slow, fast) == ("same", "improved")
    assert verdicts(nogpu, fast, slow) == ("same", "regressed")
    assert verdicts(nogpu, slow, near) == ("same", "same")
    assert verdicts(nogpu, "--tolerance", "2", slow, near) == ("same", "regressed")
    assert verdicts(nogpu, "--ignore", "run-time", fast, slow) == ("same", "same")
    mixed = json.loads(nogpu("compare", "--json", STORED, fast).stdout)["performance"]
    assert (mixed["verdict"], mixed["measures"]) == ("unknown", [])

    def gain(*arguments: Argument) -> Any:
        return json.loads(nogpu("doctor", "--json", "--records", *arguments, status=None).stdout)["gain"][
            "verdict"
        ]

    assert [gain(slow, fast), gain(fast, slow), gain(STORED, fast), gain(slow, fast, "--gpu", "t4")] == [
        "yes",
        "no",
        "unknown",
        "unknown",
    ]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format": "other"}, 'is not "nogpu-record"'),
        ({"version": 2}, "it is of version 2"),
        ({"kernels": [{"name": 3}]}, "'kernels[0].name' is of type number, not string"),
        ({"launches": {}}, "'launches.calls' is missing"),
        ({"exit_status": -1}, "'exit_status' is not a whole number"),
        ({"clock": "sundial"}, "'clock' is neither"),
    ],
)
def test_bad_records(nogpu: Nogpu, changes: dict[str, Any], words: str) -> None:
    message = nogpu("compare", STORED, edited(nogpu, "bad.json", **changes), status=2).stderr
    assert "bad.json" in message and words in message


def test_damaged_records_and_later_fields(nogpu: Nogpu) -> None:
    for text, words in [
        ("", "empty"),
        (STORED.read_text()[:500], "cut short"),
        ("[" * 99999 + "]" * 99999, "nests deeper"),
    ]:
        assert words in nogpu("compare", nogpu.write("bad.json", text), STORED, status=2).stderr
    assert verdicts(nogpu, STORED, edited(nogpu, "later.json", added_later={"a": 1})) == ("same", "same")


def test_matrix(nogpu: Nogpu, program: Path) -> None:
    axes = ["--gpu", "t4,h100", "--gpu=b200", "--driver", "580,620", "--link", "pcie,nvlink", "--gpus", "2"]
    result = nogpu(
        "matrix", *axes, "--json", "--junit", "m.xml", "--records", "kept", program, "--json", status=1
    )
    cells = {(cell["gpu"], cell["driver"], cell["link"]): cell for cell in json.loads(result.stdout)["cells"]}
    assert [(cell["result"], cell["reason"][:9]) for key, cell in cells.items() if key[2] == "pcie"] == [
        ("fail", "error 209"),
        ("fail", "error 209"),
        ("pass", ""),
        ("pass", ""),
        ("fail", "error 222"),
        ("pass", "add: from"),
    ]
    assert cells["t4", 620, "nvlink"]["result"] == "skip"
    assert load(nogpu, "kept/h100-r580-nvlink.json")["machine"]["gpus"] == 2
    suite = ElementTree.parse(nogpu.folder / "m.xml").getroot()[0]
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["12", "4", "2"]
    assert len(json.loads(nogpu("matrix", "--json", "true").stdout)["cells"]) == 7 * 6
    assert "unknown GPU" in nogpu("matrix", "--gpu", "h100,h1", "touch", "ran", status=2).stderr
    assert not (nogpu.folder / "ran").exists()


def test_a_cell_that_hangs_is_ended_with_its_children(nogpu: Nogpu) -> None:
    os.mkfifo(nogpu.folder / "held")
    held = os.open(nogpu.folder / "held", os.O_RDONLY | os.O_NONBLOCK)
    one = ["--gpu", "t4", "--driver", "620", "--cell-timeout", "1"]
    assert (
        "still ran after 1 s" in nogpu("matrix", *one, "sh", "-c", "sleep 900 >held & wait", status=1).stdout
    )
    os.set_blocking(held, True)
    assert os.read(held, 1) == b""
    os.close(held)


def test_names_and_output_stay_text(nogpu: Nogpu) -> None:
    reports = ["--html", "report.html", "--junit", "report.xml"]
    kernels = [{"name": HOSTILE, "launches": 1, "seconds": 0, "images": []}]
    hostile = edited(nogpu, "<i>.json", kernels=kernels, command=[HOSTILE + "\x1b[2J"])
    printer = ["sh", "-c", r'printf "%s\033[2J\377\357\277\277" "$0"; exit 1', HOSTILE]
    for command in (
        ["compare", *reports, STORED, hostile],
        ["matrix", *reports, "--gpu=t4", "--driver=620", *printer],
    ):
        assert "\x1b" not in nogpu(*command, status=None).stdout
        page = Page(nogpu.folder / "report.html")
        assert HOSTILE in page.text and ("svg" in page.tags or command[0] == "matrix")
        assert not page.tags & {"script", "img", "i", "onerror", "src", "href"}
        ElementTree.parse(nogpu.folder / "report.xml")
    assert HOSTILE in ElementTree.parse(nogpu.folder / "report.xml").findtext(".//system-out", "")
