"""Line plots as inline SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

Points = Sequence[tuple[float, float]]

_COLOURS = ("#2f7fc1", "#d9822b", "#3f9b6b", "#a05fb5", "#8a939e")
_WIDTH, _HEIGHT = 720, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 676, 32, 272
_DOTTED_UP_TO = 60


@dataclass(frozen=True)
class Axis:
    title: str
    label: Callable[[float], str] = "{:,.10g}".format
    log: bool = False
    from_zero: bool = True

    def scale(self, values: Sequence[float], start: int, end: int) -> tuple[Callable[[float], float], list[float]]:
        """Where a value lies between two coordinates, and the round values to mark."""
        if self.log:
            powers = [math.log10(value) for value in values if value > 0] or [0]
            low = math.floor(min(powers))
            high = max(math.ceil(max(powers)), low + 1)
            marks = [10.0**power for power in range(low, high + 1)]
            return lambda value: start + (end - start) * (math.log10(max(value, marks[0])) - low) / (high - low), marks
        least, most = min([0] * self.from_zero + [*values], default=0), max(values, default=1)
        rough = (most - least or 5) / 5
        step = next(size for each in (1, 2, 5, 10) if (size := each * 10 ** math.floor(math.log10(rough))) >= rough)
        first = math.floor(least / step)
        marks = [at * step for at in range(first, max(math.ceil(round(most / step, 6)), first + 1) + 1)]
        return lambda value: start + (end - start) * (value - marks[0]) / (marks[-1] - marks[0]), marks


def lines(series: Mapping[str, Points], x: Axis, y: Axis) -> Markup:
    across, x_marks = x.scale([point[0] for points in series.values() for point in points], _LEFT, _RIGHT)
    up, y_marks = y.scale([point[1] for points in series.values() for point in points], _BOTTOM, _TOP)
    parts = [_text((_LEFT + _RIGHT) / 2, _HEIGHT - 6, x.title, "middle"), _text(0, 14, y.title, "start")]
    for mark in y_marks:
        parts.append(Markup('<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>').format(_LEFT, _RIGHT, up(mark)))
        parts.append(_text(_LEFT - 8, up(mark) + 4, y.label(mark), "end"))
    parts += [_text(across(mark), _BOTTOM + 20, x.label(mark), "middle") for mark in x_marks]
    legend = []
    for at, (name, points) in enumerate(series.items()):
        colour, placed = _COLOURS[at % len(_COLOURS)], [(across(a), up(b)) for a, b in points]
        path = " ".join(f"{a:.1f},{b:.1f}" for a, b in placed)
        parts.append(Markup('<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>').format(path, colour))
        if len(placed) <= _DOTTED_UP_TO:
            dot = Markup('<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"/>')
            parts += [dot.format(a, b, 5 if len(placed) == 1 else 2.5, colour) for a, b in placed]
        legend.append(Markup('<tspan dx="14" fill="{}">● {}</tspan>').format(colour, name))
    parts.append(_text(_RIGHT, 14, Markup().join(legend), "end"))
    picture = Markup('<svg viewBox="0 0 {} {}" role="img" aria-label="{} by {}">{}</svg>')
    return picture.format(_WIDTH, _HEIGHT, y.title, x.title, Markup().join(parts))


def _text(x: float, y: float, text: str, anchor: str) -> Markup:
    return Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>').format(x, y, anchor, text)
