"""Plots as inline SVG."""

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
    frame, legend = _Frame([point for points in series.values() for point in points], x, y), []
    for at, (name, points) in enumerate(series.items()):
        colour = _COLOURS[at % len(_COLOURS)]
        frame.line(points, colour)
        for point in points if len(points) <= _DOTTED_UP_TO else ():
            frame.dot(*point, 5 if len(points) == 1 else 2.5, colour)
        legend.append(Markup('<tspan dx="14" fill="{}">● {}</tspan>').format(colour, name))
    frame.parts.append(_text(_RIGHT, 14, Markup().join(legend), "end"))
    return frame.svg()


def ranges(points: Sequence[tuple[float, ...]], x: Axis, y: Axis) -> Markup:
    """Numbered points, each as its x, its y, and the two ends of y's interval."""
    frame = _Frame([(across, end) for across, _, *ends in points for end in ends], x, y)
    for number, (across, up, low, high) in enumerate(points, 1):
        colour = _COLOURS[(number - 1) % len(_COLOURS)]
        frame.line([(across, low), (across, high)], colour)
        frame.dot(across, up, 4, colour)
        label = Markup('<tspan fill="{}">{}</tspan>').format(colour, number)
        frame.parts.append(_text(frame.across(across), frame.up(high) - 5, label, "middle"))
    return frame.svg()


class _Frame:
    def __init__(self, points: Points, x: Axis, y: Axis) -> None:
        self._titles = y.title, x.title
        self.across, x_marks = x.scale([point[0] for point in points], _LEFT, _RIGHT)
        self.up, y_marks = y.scale([point[1] for point in points], _BOTTOM, _TOP)
        self.parts = [_text((_LEFT + _RIGHT) / 2, _HEIGHT - 6, x.title, "middle"), _text(0, 14, y.title, "start")]
        rule = Markup('<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>')
        for mark in y_marks:
            self.parts.append(rule.format(_LEFT, _RIGHT, self.up(mark)))
            self.parts.append(_text(_LEFT - 8, self.up(mark) + 4, y.label(mark), "end"))
        self.parts += [_text(self.across(mark), _BOTTOM + 20, x.label(mark), "middle") for mark in x_marks]

    def line(self, points: Points, colour: str) -> None:
        path = " ".join(f"{self.across(x):.1f},{self.up(y):.1f}" for x, y in points)
        self.parts.append(
            Markup('<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>').format(path, colour)
        )

    def dot(self, x: float, y: float, radius: float, colour: str) -> None:
        dot = Markup('<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"/>')
        self.parts.append(dot.format(self.across(x), self.up(y), radius, colour))

    def svg(self) -> Markup:
        picture = Markup('<svg viewBox="0 0 {} {}" role="img" aria-label="{} by {}">{}</svg>')
        return picture.format(_WIDTH, _HEIGHT, *self._titles, Markup().join(self.parts))


def _text(x: float, y: float, text: str, anchor: str) -> Markup:
    return Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>').format(x, y, anchor, text)
