"""Charts, as SVG."""

import math
from collections.abc import Mapping, Sequence
from html import escape

WIDTH, ROW, AXIS, PER_DOUBLING = 640, 22, 260, 90


def bars(title: str, ratios: Mapping[str, float]) -> str:
    """The scale is logarithmic, so that a loss and a gain of one size are equally long."""
    height = ROW * (len(ratios) + 2)
    parts = [heading(title, height)]
    for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1]), 2):
        end, y = AXIS + round(PER_DOUBLING * math.log2(ratio)), row * ROW
        colour = "#2a7f62" if ratio >= 1 else "#c0504d"
        parts.append(
            f'<text x="10" y="{y}">{escape(name)}</text>'
            f'<rect x="{min(AXIS, end)}" y="{y - 13}" width="{abs(end - AXIS)}" height="16" fill="{colour}"/>'
            f'<text x="{max(AXIS, end) + 6}" y="{y}">{ratio:.2f}x</text>'
        )
    parts.append(f'<path d="M{AXIS} {ROW + 6}V{height - 12}" stroke="black"/>')
    return svg(height, parts)


def timelines(
    title: str, panels: Mapping[str, Sequence[tuple[float, float]]], shaded: Sequence[tuple[float, float]]
) -> str:
    """Each panel has a dot for each pair of seconds and a value. `shaded` holds spans of those seconds."""
    left, tall, gap = 50, 100, 40
    seconds = max(x for points in panels.values() for x, _ in points)
    height, scale = 50 + len(panels) * (tall + gap), (WIDTH - left - 15) / seconds
    parts = [heading(title, height)]
    for row, (name, points) in enumerate(panels.items(), 1):
        floor, most = 15 + row * (tall + gap), max(y for _, y in points)
        parts += [
            f'<rect x="{left + first * scale:.0f}" y="{floor - tall}" width="{(last - first) * scale:.0f}" '
            f'height="{tall}" fill="#eee"/>'
            for first, last in shaded
        ]
        dots = "".join(f"M{left + x * scale:.0f} {floor - y / most * tall:.0f}h0" for x, y in points)
        parts.append(
            f'<text x="{left}" y="{floor - tall - 8}">{escape(name)}</text>'
            f'<g text-anchor="end"><text x="{left - 5}" y="{floor - tall + 9}">{most:.0f}</text>'
            f'<text x="{left - 5}" y="{floor}">0</text></g>'
            f'<path d="M{left} {floor - tall}V{floor}H{WIDTH - 15}" stroke="black" fill="none"/>'
            f'<path d="{dots}" stroke="#2a7f62" stroke-width="3" stroke-linecap="round"/>'
        )
    parts += [
        f'<text x="{left + x * scale:.0f}" y="{height - 17}">{x} s</text>' for x in range(int(seconds) + 1)
    ]
    return svg(height, parts)


def heading(title: str, height: int) -> str:
    return f'<rect width="{WIDTH}" height="{height}" fill="white"/><text x="10" y="18">{escape(title)}</text>'


def svg(height: int, parts: Sequence[str]) -> str:
    start = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
    return "\n".join([f'{start} font-family="sans-serif" font-size="13">', *parts, "</svg>\n"])
