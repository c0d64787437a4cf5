"""Writes the files that are derived from the code. With `--check`, fails if one is out of date."""

import json
import sys
from pathlib import Path

from prometheus_client.metrics import MetricWrapperBase

from scripts import chart_schema, dashboard
from tidegate import metrics
from tidegate.cli.options import describe_setting
from tidegate.events import SCHEMAS
from tidegate.settings import Settings

ROOT = Path(__file__).parent.parent
MARK = "<!-- The rest is written by `make generate`. -->\n"


def _settings() -> str:
    lines = []
    for group in reversed(Settings.__bases__[:-1]):
        lines += ["", f"## {group.__name__.removesuffix('Settings')}", "", "| Key | Meaning |", "|---|---|"]
        lines += [f"| `{key}` | {describe_setting(field)} |" for key, field in group.model_fields.items()]  # type: ignore[attr-defined]
    return "\n".join(lines)


def _metrics() -> str:
    lines = ["", "| Metric | Kind | Labels | Meaning |", "|---|---|---|---|"]
    for metric in vars(metrics).values():
        if isinstance(metric, MetricWrapperBase):
            (family,) = metric.describe()
            name = family.name + "_total" * (family.type == "counter")
            lines.append(f"| `{name}` | {family.type} | {', '.join(metric._labelnames)} | {family.documentation} |")
    return "\n".join(lines)


def _files() -> dict[Path, str]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    files = {
        ROOT / "schemas" / f"{name}.json": json.dumps(dialect | model.model_json_schema(), indent=2) + "\n"
        for name, model in SCHEMAS.items()
    }
    files[ROOT / "deploy/chart/files/dashboard.json"] = dashboard.render()
    files[ROOT / "deploy/chart/values.schema.json"] = json.dumps(chart_schema.schema(), indent=1) + "\n"
    for name, table in {"settings": _settings(), "metrics": _metrics()}.items():
        page = ROOT / "docs" / f"{name}.md"
        files[page] = page.read_text("utf-8").partition(MARK)[0] + MARK + table + "\n"
    return files


if __name__ == "__main__":
    for path, text in _files().items():
        if "--check" not in sys.argv:
            path.write_text(text, "utf-8")
        elif not path.exists() or path.read_text("utf-8") != text:
            sys.exit(f"{path.relative_to(ROOT)} is out of date. Run `make generate`.")
