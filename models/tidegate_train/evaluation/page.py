"""A report as one HTML page, which holds no post's text."""

from pathlib import Path

from tidegate import reports
from tidegate.reports.plots import Axis, Points, lines
from tidegate_train.evaluation.measures import Curve, Report


def render(report: Report) -> str:
    plots = {}
    if curves := report.curves.get("trade_off"):
        alerted = Axis("ordinary posts alerted", lambda share: f"{100 * share:g}%", log=True)
        plots["recall"] = lines(_points(curves), alerted, Axis("hate found"))
    if curves := report.curves.get("reliability"):
        section = "calibration" if "calibration" in report.sections else "hate_or_not"
        series = _points(curves) | {"ideal": [(0, 0), (1, 1)]}
        plots[section] = lines(series, Axis("hate score"), Axis("share that is hate"))
    return reports.render(Path(__file__).with_suffix(".html"), report=report, plots=plots)


def _points(curves: dict[str, Curve]) -> dict[str, Points]:
    return {name: list(zip(curve.x, curve.y, strict=True)) for name, curve in curves.items()}
