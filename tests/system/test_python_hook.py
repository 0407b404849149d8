"""The start-up hook that makes nogpu's libraries win over NVIDIA's wheels."""

import re
import sys

import pytest
from conftest import BUILD, Nogpu

# Prints the file that answers to the soname, and then whether NVIDIA's file is loaded too.
LOAD = """
import ctypes, os, sys
path, function = sys.argv[1:]
version = ctypes.c_int()
assert getattr(ctypes.CDLL(path), function)(ctypes.byref(version), ctypes.byref(ctypes.c_int())) == 0
assert version.value in (13, 13050)
class Info(ctypes.Structure):
    _fields_ = [("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3)]
info = Info()
ctypes.CDLL(None).dladdr(getattr(ctypes.CDLL(os.path.basename(path)), function), ctypes.byref(info))
print(os.path.realpath(info.file.decode()))
print(os.path.realpath(path) in open("/proc/self/maps").read())
"""


@pytest.mark.parametrize(
    ("library", "function", "is_wrapper"),
    [
        ("libnvrtc.so.13", "nvrtcVersion", True),
        ("libnvJitLink.so.13", "nvJitLinkVersion", True),
        ("libcudart.so.13", "cudaRuntimeGetVersion", False),
    ],
)
def test_library_loaded_by_path_is_nogpus(
    nogpu: Nogpu, library: str, function: str, is_wrapper: bool
) -> None:
    output = nogpu.run(sys.executable, "-c", LOAD, nogpu.toolkit / "lib" / library, function).stdout
    assert output.splitlines() == [str((BUILD / "lib" / library).resolve()), str(is_wrapper)]


def test_wrapper_passes_work_to_the_library_that_was_asked_for(nogpu: Nogpu) -> None:
    nogpu.write("old.c", "int nvrtcVersion(int* major, int* minor) { *major = 13; *minor = 99; return 0; }")
    nogpu.execute("gcc", "-shared", "-fPIC", "-Wl,-soname,libnvrtc.so.13", "old.c", "-o", "libnvrtc.so.13.99")
    program = """
import ctypes
library, minor = ctypes.CDLL("./libnvrtc.so.13.99"), ctypes.c_int()
library.nvrtcVersion(ctypes.byref(ctypes.c_int()), ctypes.byref(minor))
print(minor.value, library.nvrtcGetNumSupportedArchs(ctypes.byref(minor)))
"""
    result = nogpu.run(sys.executable, "-c", program)
    assert result.stdout == "99 11\n"  # NVRTC_ERROR_INTERNAL_ERROR
    assert "too old to have nvrtcGetNumSupportedArchs" in result.stderr


def test_users_own_hook_still_runs_once(nogpu: Nogpu) -> None:
    hook = nogpu.write("site/sitecustomize.py", "print('own hook')\nMARK = 5\n")
    program = "import sitecustomize; print(sitecustomize.MARK)"
    nested = (nogpu.path, "run", sys.executable, "-c", program)
    assert nogpu.run(*nested, env={"PYTHONPATH": str(hook.parent)}).stdout == "own hook\n5\n"


def test_driver_leaves_room_for_other_libraries_thread_local_data(nogpu: Nogpu) -> None:
    """dlopen takes all of the driver's from a reserve of under 2 KiB, which the whole process shares."""
    headers = nogpu.execute("readelf", "-lW", BUILD / "lib" / "libcuda.so.1").stdout
    [size] = re.findall(r"^\s*TLS(?:\s+\S+){4}\s+(\S+)", headers, re.MULTILINE)
    assert int(size, 16) <= 512


def test_module_with_the_static_runtime_gets_one_message(nogpu: Nogpu) -> None:
    module = "client.cpython-311-x86_64-linux-gnu.so"
    nogpu.write("client.c", "int cudaFree(void*); int start(void) { return cudaFree(0); }")
    nogpu.execute(
        "gcc",
        "-shared",
        "-fPIC",
        "client.c",
        nogpu.toolkit / "lib/libcudart_static.a",
        "-lstdc++",
        "-o",
        module,
    )
    program = f"import ctypes; client = ctypes.CDLL('./{module}'); assert client.start() and client.start()"
    [message] = nogpu.run(sys.executable, "-c", program).stderr.splitlines()
    assert message.startswith(f"nogpu: ./{module} holds NVIDIA's static CUDA runtime")
    assert "docs/python.md" in message
