"""The Grafana dashboard."""

import json
import re
from itertools import count
from typing import Any

from grafana_foundation_sdk.builders import common as builders
from grafana_foundation_sdk.builders import dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model

from tidegate.events import LABELS

_SOURCE = model.DataSourceRef(type_val="prometheus", uid="${source}")
_SCOPE = 'namespace=~"$namespace", job=~"$job"'
_SCORED, _HATE = 'posts_total{status="scored"}', 'posts_total{label="hate"}'
_PASSED, _FLAGGED = 'gate_windows_total{outcome="passed"}', '{label=~"hate|offensive"}'
_LIVE_ALERT, _SHADOW_ALERT = 'shadow_alerts_total{live="true"}', 'shadow_alerts_total{shadow="true"}'


def _scoped(query: str) -> str:
    """`@posts_total{…}[]` is that metric of the chosen workers, over Grafana's interval for rates."""
    named = re.sub(
        r"@(\w+)(?:\{(.*?)\})?", lambda m: f"tidegate_{m[1]}{{{', '.join(filter(None, (_SCOPE, m[2])))}}}", query
    )
    return named.replace("[]", "[$__rate_interval]")


def _rate(metric: str, by: str = "", over: str = "") -> str:
    return f"sum {f'by ({by}) ' if by else ''}(rate(@{metric}[{over}]))"


def _quantile(share: float, metric: str, by: str = "le") -> str:
    return f"histogram_quantile({share}, {_rate(f'{metric}_bucket', by)})"


def _fill(panel: Any, title: str, meaning: str, unit: str, queries: dict[str, str]) -> Any:
    for letter, (legend, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().expr(_scoped(query)).legend_format(legend).ref_id(letter))
    return panel.title(title).description(meaning).unit(unit).datasource(_SOURCE)


def _answer(title: str, meaning: str, unit: str, queries: dict[str, str], **limits: float) -> Any:
    steps = [
        model.Threshold(None, "green" if limits else "blue"),
        *(model.Threshold(at, colour) for colour, at in limits.items()),
    ]
    return (
        _fill(stat.Panel(), title, meaning, unit, queries)
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .text_mode(common.BigValueTextMode.VALUE_AND_NAME)
        .span(6)
        .height(5)
    )


def _plot(title: str, meaning: str, unit: str, queries: dict[str, str]) -> Any:
    panel = _fill(timeseries.Panel(), title, meaning, unit, queries)
    legend = builders.VizLegendOptions().show_legend(True).display_mode(common.LegendDisplayMode.LIST)
    return panel.legend(legend.placement(common.LegendPlacement.BOTTOM)).min(0).fill_opacity(8).span(8).height(8)


def _rows() -> dict[str, list[Any]]:
    scored, audits = _rate(_SCORED), "gate_audits_total"
    shed = _rate("shadow_shed_total")
    same = " + ".join(f"({_rate(_agreeing(label))} or vector(0))" for label in LABELS)
    mix = f"{_by_model('model, label', 'posts_total' + _FLAGGED)} / on (model) group_left {_by_model('model', _SCORED)}"
    either = f"{_rate(_LIVE_ALERT, 'live, shadow')} or {_rate(_SHADOW_ALERT, 'live, shadow')}"
    return {
        "At a glance": [
            _answer(
                "Is it keeping up?",
                "Records in Kafka that have no label yet.",
                "short",
                {"waiting": "sum(@consumer_lag)"},
                orange=10_000,
                red=100_000,
            ),
            _answer(
                "How late are labels?",
                "From a post's Kafka timestamp to its label's acknowledgement.",
                "s",
                {"median": _quantile(0.5, "latency_seconds"), "p99": _quantile(0.99, "latency_seconds")},
                orange=1,
                red=5,
            ),
            _answer(
                "How much hate?",
                "Shares of the posts that were scored.",
                "percentunit",
                {
                    "labelled hate": f"({_rate(_HATE)} or vector(0)) / {scored}",
                    "alerted": f"{_rate('alerts_total')} / {scored}",
                },
            ),
            _answer(
                "Is anything failing?",
                "Workers that do not answer, and the last 15 minutes' records with no label.",
                "short",
                {
                    "workers down": f"sum(1 - up{{{_SCOPE}}}) or vector(1)",
                    "dead letters": "ceil(sum(increase(@dead_letters_total[15m])))",
                    "expired": "ceil(sum(increase(@expired_records_total[15m])))",
                },
                red=1,
            ),
        ],
        "Flow": [
            _plot(
                "Posts", "Labels a second, by what decided them.", "ops", {"{{stage}}": _rate("posts_total", "stage")}
            ),
            _plot(
                "Lag by partition",
                "One partition far above the rest means a hot key or a stuck worker.",
                "short",
                {"{{partition}}": "max by (partition) (@consumer_lag)"},
            ),
            _plot(
                "Dead letters",
                "`tidegate dead` lists them.",
                "ops",
                {"{{reason}}": _rate("dead_letters_total", "reason")},
            ),
            _plot(
                "Latency by step",
                "The p99 of the time that a group of posts spends in each.",
                "s",
                {"{{step}}": _quantile(0.99, "step_seconds", "le, step")},
            ),
            _plot(
                "Batching",
                "Batches grow with load.",
                "short",
                {
                    "windows in a batch": f"{_rate('batch_size_sum')} / {_rate('batch_size_count')}",
                    "waiting for {{queue}}": "sum by (queue) (@queue_depth)",
                },
            ),
            _plot(
                "CPU",
                "Cores that each worker uses.",
                "short",
                {"{{instance}}": _rate("process_cpu_seconds_total", "instance")},
            ),
        ],
        "Model": [
            _plot(
                "Gate: passed on",
                "The share of windows that go to the transformer, which sets the cost.",
                "percentunit",
                {"passed": f"{_rate(_PASSED)} / {_rate('gate_windows_total')}"},
            ),
            _plot(
                "Gate: missed",
                "Of the last hour's audited posts, those that the transformer flagged.",
                "percentunit",
                {"{{label}}": f"{_rate(audits + _FLAGGED, 'label', '1h')} / scalar({_rate(audits, over='1h')})"},
            ),
            _plot(
                "Label mix by model",
                "During a roll-out, the two models stand side by side.",
                "percentunit",
                {"{{model}} {{label}}": mix},
            ),
            _plot(
                "Shadow: agreement",
                "Empty unless --shadow-model is set.",
                "percentunit",
                {
                    "same label": f"({same}) / {_rate('shadow_labels_total')}",
                    "shed": f"{shed} / ({shed} + {_rate('shadow_labels_total')})",
                },
            ),
            _plot(
                "Shadow: alerts",
                "Whether each model alerts on the same post.",
                "ops",
                {"live {{live}}, shadow {{shadow}}": either},
            ),
            _plot(
                "Incidents",
                "Raids that are open. One worker watches for them.",
                "short",
                {"{{kind}}": "sum by (kind) (@open_incidents)", "workers watching": "sum(@raid_watch)"},
            ),
        ],
    }


def _agreeing(label: str) -> str:
    return f'shadow_labels_total{{live="{label}", shadow="{label}"}}'


def _by_model(labels: str, metric: str) -> str:
    serving = "on (job, instance) group_left (model) topk by (job, instance) (1, @model_info)"
    return f"sum by ({labels}) (rate(@{metric}[]) * {serving})"


def _variable(name: str, selector: str) -> Any:
    return (
        dashboard.QueryVariable(name)
        .query(f"label_values(tidegate_model_info{selector}, {name})")
        .datasource(_SOURCE)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .include_all(True)
        .current(model.VariableOption(text="All", value="$__all", selected=True))
    )


def render() -> str:
    board = (
        dashboard.Dashboard("Tidegate")
        .uid("tidegate")
        .tags(["tidegate"])
        .refresh("10s")
        .time("now-1h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("source").label("Data source").type("prometheus"))
        .with_variable(_variable("namespace", "").all_value(".*"))
        .with_variable(_variable("job", '{namespace=~"$namespace"}').all_value(".*tidegate.*"))
    )
    ids = count(1)
    for title, panels in _rows().items():
        board.with_row(dashboard.Row(title).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)))
    return json.dumps(board.build(), cls=JSONEncoder, indent=1, sort_keys=True) + "\n"
