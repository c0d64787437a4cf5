"""A report as one HTML page that loads nothing and holds no post's text."""

import io
from base64 import b64encode
from importlib.resources import files

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tidegate_train.evaluation.measures import Curve, Measures, Report

_BLUE, _ORANGE = "#1f6fb2", "#d9822b"


def render(report: Report) -> str:
    plots = {}
    if curves := report.curves.get("trade_off"):
        plots["recall"] = _trade_off(curves)
    if curves := report.curves.get("reliability"):
        plots["calibration" if "calibration" in report.sections else "hate_or_not"] = _reliability(curves)
    if measures := report.sections.get("functionalities"):
        plots["functionalities"] = _bars(measures)
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    page: jinja2.Template = jinja2.Template(template, autoescape=True)
    return page.render(report=report, plots=plots)


def _trade_off(curves: dict[str, Curve]) -> str:
    axes = _lines(curves, "ordinary posts alerted", "hate found")
    axes.set(xscale="log")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    return _image(axes)


def _reliability(curves: dict[str, Curve]) -> str:
    axes = _lines(curves, "hate score", "share that is hate")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    return _image(axes)


def _lines(curves: dict[str, Curve], x: str, y: str) -> Axes:
    axes = Figure((6, 3.8), layout="constrained").subplots()
    for name, curve in curves.items():
        axes.plot(curve.x, curve.y, marker=".", label=name)
    axes.set(xlabel=x, ylabel=y, ylim=(0, 1.02))
    axes.legend(frameon=False, loc="lower right")
    return axes


def _bars(measures: Measures) -> str:
    rows = sorted((measure.value, name) for name, measure in measures.items() if measure)
    axes = Figure((6, 0.22 * len(rows) + 0.8), layout="constrained").subplots()
    colours = [_ORANGE if name.endswith("_nh") else _BLUE for _, name in rows]
    axes.barh([name for _, name in rows], [value for value, _ in rows], color=colours)
    axes.set(xlabel="accuracy (blue: hateful; orange: not)", xlim=(0, 1), ymargin=0.01)
    return _image(axes)


def _image(axes: Axes) -> str:
    axes.spines[["top", "right"]].set_visible(False)
    axes.get_figure(root=True).savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
