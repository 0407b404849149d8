"""Writes Tile IR operation by operation, for what no front end can spell yet, such as the alias fence.

The encoding is cuTile's own, from a private package of the version in scripts/client-requirements.txt.
"""

import enum
import inspect
import re
import typing
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cuda.tile import _bytecode as bc
from numpy.typing import ArrayLike

Shape = Sequence[int]

# What NumPy lacks is held as its bits.
STORAGE = {
    "i1": "?",
    "i8": "i1",
    "i16": "i2",
    "i32": "i4",
    "i64": "i8",
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
}
STORAGE |= {"bf16": "u2", "tf32": "u4"}
STORAGE |= dict.fromkeys(["i4", "f4e2m1fn", "f8e4m3fn", "f8e5m2", "f8e8m0fnu", "f8e5m3fnu"], "u1")

# Other parameters that are left out are None or False.
DEFAULTS = {"rounding_mode": "NEAREST_EVEN", "overflow": "NONE", "memory_ordering_semantics": "WEAK"}


def tile(element: str, *shape: int) -> str:
    return "x".join([*map(str, shape), element])


class Writer:
    """`w.AddF("4x8xf32", a, b)` is cuTile's encode_AddFOp. Types are text, and enumerators are names."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.types = module.type_table
        self.code: Any = None

    def scalar(self, name: str) -> Any:
        return self.types.simple(bc.SimpleType[name.upper()])

    def type(self, text: str) -> Any:
        """Takes "token", "i32", "4x8xf32", "16xptr<f32>" or "ptr<f32 Multicast>"."""
        if text == "token":
            return self.types.Token
        match = re.fullmatch(r"((?:\d+x)*)(?:ptr<(\w+) ?(\w*)>|(\w+))", text)
        if match is None:
            raise ValueError(f"{text!r} is not a type")
        shape, pointee, kind, number = match.groups()
        element = self.scalar(number or pointee)
        if pointee:
            element = self.types.pointer(element, bc.PtrAttr[kind or "Missing"])
        return self.types.tile(element, [int(extent) for extent in shape.split("x")[:-1]])

    def _convert(self, wanted: Any, value: Any) -> Any:
        for kind in (wanted, *typing.get_args(wanted)):
            if kind is bc.TypeId and isinstance(value, list):
                return [self.type(text) for text in value]
            if kind is bc.TypeId and isinstance(value, str):
                return self.type(value)
            if isinstance(kind, enum.EnumMeta) and isinstance(value, str):
                return kind[value]
        return value

    def __getattr__(self, name: str) -> Callable[..., Any]:
        encode = getattr(bc, f"encode_{name}Op")
        parameters = list(inspect.signature(encode).parameters.values())[1:]

        def emit(*positional: Any, **named: Any) -> Any:
            names = [each.name for each in parameters if each.name != "result_token_type"]
            given = (
                DEFAULTS | {"result_token_type": "token"} | dict(zip(names, positional, strict=False)) | named
            )
            if "inbounds" in names:
                given.setdefault("inbounds", [False] * len(given["index"]))
            arguments = [
                given.get(each.name, False if each.annotation is bool else None) for each in parameters
            ]
            return encode(self.code, *map(self._convert, (each.annotation for each in parameters), arguments))

        return emit

    def constant(self, text: str, values: ArrayLike) -> Any:
        """One value stands for every element."""
        return self.Constant(text, np.asarray(values, STORAGE[text.split("x")[-1]]).tobytes())

    def tensor(
        self, base: Any, element: str, extents: Sequence[Any], strides: Sequence[Any], kind: str = "Missing"
    ) -> tuple[Any, Any]:
        """A tensor view and its type. An extent or stride is a number, or a value of the kernel."""
        known = [[n if isinstance(n, int) else bc.DYNAMIC_SHAPE for n in each] for each in (extents, strides)]
        dynamic = [[n for n in each if not isinstance(n, int)] for each in (extents, strides)]
        view_type = self.types.tensor_view(self.scalar(element), *known, bc.PtrAttr[kind])
        return self.MakeTensorView(view_type, base, *dynamic), view_type

    def partition(
        self, tensor: tuple[Any, Any], shape: Shape, padding: str = "Missing", order: Shape = ()
    ) -> Any:
        view_type = self.types.partition_view(
            shape, tensor[1], order or range(len(shape)), bc.PaddingValue[padding]
        )
        return self.MakePartitionView(view_type, tensor[0])


def write_kernel(
    name: str, parameters: Sequence[str], body: Callable[..., None], version: str = "13.5"
) -> bytes:
    """A module of one kernel. `body` takes a Writer, and then the parameters."""
    bytecode = bytearray()
    with bc.write_bytecode(1, bytecode, bc.BytecodeVersion["V_" + version.replace(".", "_")]) as module:
        w = Writer(module)
        types = [w.type(text) for text in parameters]
        with module.function(name, types, [], True, {}, bc.MISSING_DEBUG_ATTR_ID) as function:
            w.code = function.code_builder
            body(w, *function.parameters)
            w.Return([])
    return bytes(bytecode)
