"""Python's start-up hook under `nogpu run`, which puts this file's folder first on PYTHONPATH.

Python packages load the libraries in NVIDIA's wheels by their full paths, so LD_LIBRARY_PATH has no say. This
gives ctypes nogpu's library of the same name instead.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(os.path.realpath(__file__))
LIBRARIES = os.path.join(os.path.dirname(HERE), "lib")


def stand_in_for(path: str) -> str | None:
    """nogpu's library with the soname of the file `path`, such as libnvrtc.so.13 for libnvrtc.so.13.0.88."""
    if os.sep not in path or not os.path.isfile(path):
        return None
    soname = ".".join(os.path.basename(os.path.realpath(path)).split(".")[:3])
    own = os.path.join(LIBRARIES, soname)
    return own if os.path.isfile(own) and not os.path.samefile(own, path) else None


def redirect_ctypes() -> None:
    try:
        import ctypes
    except ImportError:
        return
    load = ctypes.CDLL.__init__

    def load_stand_in(self: ctypes.CDLL, name: Any, *arguments: Any, **options: Any) -> None:
        own = stand_in_for(os.fsdecode(name)) if isinstance(name, (str, bytes, os.PathLike)) else None
        load(self, own or name, *arguments, **options)
        # A wrapper passes its work on to the very library that the program chose.
        if own and hasattr(self, "nogpuForwardTo"):
            self.nogpuForwardTo(os.fsencode(os.path.abspath(name)))

    setattr(ctypes.CDLL, "__init__", load_stand_in)  # noqa: B010 (mypy forbids the assignment)


def run_hidden_hook() -> None:
    """Python imports only the first sitecustomize on its path, so this runs the one that it would have."""
    from importlib.machinery import PathFinder

    folders = [os.path.realpath(folder) for folder in sys.path]
    later = folders[folders.index(HERE) :] if HERE in folders else []
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in later if folder != HERE])
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


redirect_ctypes()
run_hidden_hook()
