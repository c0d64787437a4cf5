"""The schema of the chart's values. Its `settings` come from the worker's own."""

from typing import Any

from tidegate.settings import ExplainSettings, KafkaSettings, Settings

Schema = dict[str, Any]

# The chart has values of its own for these, or runs no command that reads them. A secret has no place in a ConfigMap.
_OWN = {
    *KafkaSettings.model_fields,
    *ExplainSettings.model_fields,
    "group",
    "host",
    "metrics_port",
    "processes",
    "port",
    "model",
    "device",
    "token",
    "token_file",
}
_TEXT, _FLAG, _MAP, _LIST = ({"type": kind} for kind in ("string", "boolean", "object", "array"))
_NAME = _TEXT | {"minLength": 1}
_COUNT = {"type": "integer", "minimum": 1}
_COUNT_OR_NULL = _COUNT | {"type": ["integer", "null"]}
_LABELS = _MAP | {"additionalProperties": _TEXT}


def _only(**properties: Schema) -> Schema:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def schema() -> Schema:
    settings = Settings.model_json_schema()["properties"]
    topic = {key: settings["topic"][key] for key in ("type", "pattern")}
    return {"$schema": "http://json-schema.org/draft-07/schema#"} | _only(
        image=_only(
            repository=_NAME, tag=_TEXT, pullPolicy={"enum": ["Always", "IfNotPresent", "Never"]}, pullSecrets=_LIST
        ),
        kafka=_only(
            brokers=_TEXT | {"pattern": r"^[^,\s]+:\d+(, ?[^,\s]+:\d+)*$"},
            topic=topic,
            group=_NAME,
            partitions=_COUNT,
            replicas=_COUNT_OR_NULL,
            tls=_only(enabled={"type": ["boolean", "null"]}, caSecret=_TEXT, clientSecret=_TEXT),
            sasl=_only(mechanism={"enum": ["", *settings["sasl_mechanism"]["anyOf"][0]["enum"]]}, secret=_TEXT),
        ),
        settings=_only(**{name: _bare(field) for name, field in settings.items() if name not in _OWN}),
        model=_only(hub=_TEXT, hubSecret=_TEXT, volume=_MAP, path={"type": ["string", "null"]}),
        gpu=_only(enabled=_FLAG, resource=_NAME, runtimeClassName=_TEXT, fallback=_FLAG),
        replicas=_COUNT | {"minimum": 0},
        processes=_COUNT | {"maximum": 64},
        resources=_only(requests=_MAP, limits=_MAP),
        podAnnotations=_LABELS,
        nodeSelector=_LABELS,
        tolerations=_LIST,
        affinity=_MAP,
        env=_LIST,
        topics=_only(create=_FLAG),
        replay=_only(
            enabled=_FLAG,
            shards=_COUNT,
            topic=topic,
            claim=_TEXT,
            format={"enum": ["jsonl", "parquet"]},
            args=_LIST | {"items": _TEXT},
            **dict.fromkeys(["from", "to"], _TEXT),
        ),
        keda=_only(enabled=_FLAG, minReplicas=_COUNT, maxReplicas=_COUNT_OR_NULL, lagThreshold=_COUNT),
        serviceMonitor=_only(enabled=_FLAG, interval=_NAME, labels=_LABELS),
        prometheusRule=_only(enabled=_FLAG, labels=_LABELS),
        dashboard=_only(enabled=_FLAG, labels=_LABELS),
        networkPolicy=_only(enabled=_FLAG, metricsFrom=_LIST, kafkaTo=_LIST, kafkaPorts=_LIST | {"items": _COUNT}),
        **{"global": _MAP},
    )


def _bare(field: Schema) -> Schema:
    return {key: value for key, value in field.items() if key not in ("title", "description", "default")}
