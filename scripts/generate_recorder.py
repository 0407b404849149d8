"""Writes the entries of the library that stands in front of a real driver for `nogpu run --real --record`."""

import argparse
import re
from pathlib import Path

from generate_api import (
    APIS,
    BANNER,
    TWIN,
    declarations,
    entry_points,
    exported_definition,
    parameter_names,
    write_if_changed,
)

# Programs look for later functions by name, so those stay the real driver's to offer or to lack.
NEWEST_EXPORTED = 13000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hooks", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--include", type=Path)
    parser.add_argument("--compiler")
    options = parser.parse_args()
    declared = declarations(APIS["driver"], options.include, options.compiler)
    hooked = set(re.findall(r"^inline void (cu\w+)\(", options.hooks.read_text(), re.MULTILINE))

    text = f'{BANNER}#include "record/real/hooks.hpp"\n\nusing namespace nogpu::record;\n\n'
    rows, exports = "", ""
    for point in entry_points(set(declared), options.include):
        for symbol, since in ((point.symbol, point.since), (point.twin, point.twin_since)):
            if not symbol:
                continue
            wrapper = "nullptr"
            if parameters := declared[symbol]:
                names = parameter_names(parameters)
                hook = f"  hooks::{point.symbol}({', '.join(['call', *names])});\n"
                body = (
                    f'  RealCall call("{symbol}");\n  static void* const real = realFunction("{symbol}");\n'
                    "  if (real == nullptr) return call.end(CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER);\n"
                    f"{hook if point.symbol in hooked else ''}"
                    f"  const auto typed = reinterpret_cast<decltype(&exported_{symbol})>(real);\n"
                    f"  return call.end(typed({', '.join(names)}));\n"
                )
                text += exported_definition(symbol, parameters, body)
                wrapper = f"reinterpret_cast<void*>(exported_{symbol})"
                exports += f"{symbol};\n" if since <= NEWEST_EXPORTED else ""
            is_twin = str(bool(TWIN.search(symbol))).lower()
            rows += f'    {{"{point.name}", "{symbol}", {since}, {is_twin}, {wrapper}}},\n'
    text += (
        "std::span<const Wrapper> nogpu::record::wrappers() {\n"
        f"  static const Wrapper table[] = {{\n{rows}  }};\n  return table;\n}}\n"
    )
    write_if_changed(options.output / "wrappers.cpp", text)
    write_if_changed(options.output / "exports.map", f"{{ global:\n{exports}local: *; }};\n")


if __name__ == "__main__":
    main()
