"""Python's start-up hook under `nogpu run`, which puts this file's folder first on PYTHONPATH.

LD_LIBRARY_PATH has no say where packages load the libraries in NVIDIA's wheels by their full paths, nor where
cuda.bindings calls its own static runtime. This leads both to nogpu's libraries, and cuTile to its tileiras.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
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


class SharedRuntimeLoader(ExtensionFileLoader):
    """Loads the layer of cuda.bindings that calls the static runtime, which cannot run on nogpu.

    The layers above it, and cuda.core, reach it through Cython's table of C functions. Each has the signature
    of the runtime function that it is named after, so the shared runtime's can take its place.
    """

    # The module has had two names.
    MODULES = ("cuda.bindings._internal.runtime", "cuda.bindings._bindings.cyruntime")

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in cls.MODULES:
            return None
        # Other major versions lay out their structures differently.
        if not getattr(sys.modules.get("cuda.bindings"), "__version__", "").startswith("13."):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and isinstance(spec.loader, ExtensionFileLoader):
            spec.loader = cls(name, spec.loader.path)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        import ctypes

        super().exec_module(module)
        runtime = ctypes.CDLL(os.path.join(LIBRARIES, "libcudart.so.13"))
        prototype = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
        set_pointer = prototype(("PyCapsule_SetPointer", ctypes.pythonapi))
        per_thread = os.environ.get("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "").strip("0 ")
        suffixes = ["_ptsz", "_ptds", ""] if per_thread else [""]
        for name, capsule in getattr(module, "__pyx_capi__", {}).items():
            symbols = [name[1:] + suffix for suffix in suffixes if hasattr(runtime, name[1:] + suffix)]
            if name.startswith("_cuda") and symbols:
                set_pointer(capsule, ctypes.cast(runtime[symbols[0]], ctypes.c_void_p))


class TileCompilerLoader(SourceFileLoader):
    """Loads cuTile's compiler driver, which prefers the tileiras of NVIDIA's wheels to the one on PATH."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "cuda.tile._compile" else None
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = cls(name, spec.loader.path)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["_find_pip_tileiras"] = lambda: None


def run_hidden_hook() -> None:
    """Python imports only the first sitecustomize on its path, so this runs the one that it would have."""
    folders = [os.path.realpath(folder) for folder in sys.path]
    later = folders[folders.index(HERE) :] if HERE in folders else []
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in later if folder != HERE])
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


redirect_ctypes()
sys.meta_path[:0] = [SharedRuntimeLoader, TileCompilerLoader]
run_hidden_hook()
