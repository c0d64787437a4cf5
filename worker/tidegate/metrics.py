"""The catalogue of metrics. No label ever holds post text, an id or a secret."""

from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.metrics import MetricWrapperBase, disable_created_metrics

from tidegate.events import Reason

REGISTRY = CollectorRegistry()
ProcessCollector(namespace="tidegate", registry=REGISTRY)
disable_created_metrics()  # type: ignore[no-untyped-call]

_Metric = TypeVar("_Metric", bound=MetricWrapperBase)
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)


def _declare(kind: type[_Metric], name: str, meaning: str, *labels: str, **options: Any) -> _Metric:
    return kind(f"tidegate_{name}", meaning, labels, registry=REGISTRY, **options)


POSTS = _declare(Counter, "posts_total", "Label events acknowledged by Kafka.", "status", "label", "stage")
ALERTS = _declare(Counter, "alerts_total", "Alerts acknowledged by Kafka.")
DEAD_LETTERS = _declare(Counter, "dead_letters_total", "Dead letters acknowledged by Kafka.", "reason")
SKIPPED = _declare(Counter, "skipped_total", "Records that are not posts to score.", "reason")
EXPIRED = _declare(Counter, "expired_records_total", "Records that Kafka's retention removed before they were read.")
REBALANCES = _declare(Counter, "rebalances_total", "Times that the group gave this worker its partitions.")
LATENCY = _declare(
    Histogram,
    "latency_seconds",
    "From a record's Kafka timestamp to its label's acknowledgement.",
    buckets=_SECONDS,
)
STEP = _declare(
    Histogram,
    "step_seconds",
    "Time that a group of posts spends in decode, normalise, tokenise, gate, queue, infer or deliver.",
    "step",
    buckets=_SECONDS,
)
BATCH_SIZE = _declare(
    Histogram, "batch_size", "Windows in a batch of the model.", buckets=[2**power for power in range(12)]
)
BATCH_TOKENS = _declare(Counter, "batch_tokens_total", "Tokens run through the model: text or padding.", "kind")
QUEUE_DEPTH = _declare(
    Gauge, "queue_depth", "Windows waiting for the model, and records fetched but not yet delivered.", "queue"
)
LAG = _declare(Gauge, "consumer_lag", "Records of a partition not yet delivered.", "topic", "partition")
GATE_WINDOWS = _declare(Counter, "gate_windows_total", "Windows that the gate cleared or passed on.", "outcome")
GATE_AUDITS = _declare(
    Counter,
    "gate_audits_total",
    "Cleared posts sent to the model anyway, by the label that it gave.",
    "label",
)
MODEL = _declare(
    Gauge,
    "model_info",
    "Always 1: what is serving.",
    "model",
    "policy",
    "device",
    "requested_device",
    "precision",
)
GPU_WANTED = _declare(Gauge, "gpu_wanted", "1 where the GPU's runtime is installed and `--device` is not `cpu`.")
SHADOW_MODEL = _declare(Gauge, "shadow_info", "Always 1: the candidate that shadows the model.", "model", "policy")
SHADOW_LABELS = _declare(
    Counter, "shadow_labels_total", "Posts that both scored, by each one's label.", "live", "shadow"
)
SHADOW_ALERTS = _declare(
    Counter, "shadow_alerts_total", "Posts that both scored, by whether each would alert.", "live", "shadow"
)
SHADOW_SHED = _declare(Counter, "shadow_shed_total", "Posts of the candidate's share that it did not score.", "reason")
RAID_WATCH = _declare(Gauge, "raid_watch", "1 in the worker that is watching for raids.")
INCIDENTS = _declare(Counter, "incidents_total", "Incident events acknowledged by Kafka.", "kind", "state")
OPEN_INCIDENTS = _declare(Gauge, "open_incidents", "Incidents that are open, in the worker that watches.", "kind")
EXPLANATIONS = _declare(
    Counter,
    "explanations_total",
    "Records of the alerts' topic, by their explanation's status, or else `not_an_alert` or `expired`.",
    "outcome",
)
EXPLAIN_WAIT = _declare(Gauge, "explain_wait_seconds", "The age of the alert that `explain` is waiting on, or 0.")
CHAT_TIME = _declare(Histogram, "chat_seconds", "Time that a request to the chat model takes.", buckets=_SECONDS)
CHAT_FAULTS = _declare(Counter, "chat_faults_total", "Such requests that failed: busy, broken or refused.", "kind")
HTTP_REQUESTS = _declare(Counter, "http_requests_total", "Requests that `serve` has answered.", "route", "status")
HTTP_TIME = _declare(Histogram, "http_seconds", "From a request's headers to its answer.", "route", buckets=_SECONDS)


@dataclass(frozen=True)
class Meters:
    """What scoring reports to."""

    step: Histogram = STEP
    batch_size: Histogram = BATCH_SIZE
    batch_tokens: Counter = BATCH_TOKENS
    queue_depth: Gauge = QUEUE_DEPTH
    gate_windows: Counter = GATE_WINDOWS
    gate_audits: Counter = GATE_AUDITS
    model: Gauge = MODEL


LIVE = Meters()
UNSEEN = Meters(*(type(real)("unseen", "", real._labelnames, registry=None) for real in vars(LIVE).values()))
"""For a shadow model, whose work must not pass for the live one's."""

# A series that first appears at 1 shows no increase.
for _reason in get_args(Reason):
    DEAD_LETTERS.labels(_reason)
