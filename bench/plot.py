"""A bar chart of speed-ups, as SVG."""

import math
from collections.abc import Mapping
from html import escape

WIDTH, ROW, AXIS, PER_DOUBLING = 640, 22, 260, 90


def bars(title: str, ratios: Mapping[str, float]) -> str:
    """The scale is logarithmic, so that a loss and a gain of one size are equally long."""
    height = ROW * (len(ratios) + 2)
    parts = [
        f'<rect width="{WIDTH}" height="{height}" fill="white"/><text x="10" y="18">{escape(title)}</text>'
    ]
    for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1]), 2):
        end, y = AXIS + round(PER_DOUBLING * math.log2(ratio)), row * ROW
        colour = "#2a7f62" if ratio >= 1 else "#c0504d"
        parts.append(
            f'<text x="10" y="{y}">{escape(name)}</text>'
            f'<rect x="{min(AXIS, end)}" y="{y - 13}" width="{abs(end - AXIS)}" height="16" fill="{colour}"/>'
            f'<text x="{max(AXIS, end) + 6}" y="{y}">{ratio:.2f}x</text>'
        )
    parts.append(f'<path d="M{AXIS} {ROW + 6}V{height - 12}" stroke="black"/>')
    start = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
    return "\n".join([f'{start} font-family="sans-serif" font-size="13">', *parts, "</svg>\n"])
