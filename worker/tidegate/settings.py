"""Every setting, declared once. A flag beats a `TIDEGATE_*` variable, which beats a TOML key."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AnyHttpUrl, BaseModel, BeforeValidator, Field, FilePath, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode

from tidegate.errors import TidegateError, describe
from tidegate.events import Target

Device = Literal["auto", "cpu", "cuda"]
GpuRuntime = Literal["onnx", "tensorrt", "torch"]
Source = Literal["plain", "bluesky", "mastodon", "x", "reddit", "debezium"]
TOPIC_NAME = r"^[A-Za-z0-9._-]{1,200}$"
Topic = Annotated[str, Field(pattern=TOPIC_NAME)]
Threshold = Annotated[float, Field(gt=0, le=1)]


def _as_list(value: Any) -> Any:
    """A flag or a variable separates its items with commas. TOML may give an id as a number."""
    items = filter(None, map(str.strip, value.split(","))) if isinstance(value, str) else value
    if isinstance(value, str | list):
        return [str(item) if type(item) is int else item for item in items]
    return value


def _as_table(value: Any) -> Any:
    if isinstance(value, str):
        value = dict(pair.partition("=")[::2] for pair in _as_list(value))
    return {str(key).strip().lower(): item for key, item in value.items()} if isinstance(value, dict) else value


class _Group(BaseModel, use_attribute_docstrings=True):
    """Settings that a command takes or leaves together."""


class ModelSettings(_Group):
    model: str | None = None
    """A bundle: its folder, or its id on the Hugging Face Hub. Default: the shipped one."""
    device: Device = "auto"
    """Where the model runs. `cuda` never falls back to the CPU."""
    runtime: GpuRuntime = "onnx"
    """What runs the model on a GPU."""
    threads: PositiveInt | None = None
    """Threads that run the model on the CPU. Default: the cores that this process may use, up to 4."""
    gate: bool | None = None
    """Let the bundle's cheap gate clear plainly harmless posts. Default: on the CPU, and not on a GPU."""
    alert_threshold: Threshold | None = None
    """Alert when the hate score reaches this. Default: the bundle's."""
    offensive_threshold: Threshold | None = None
    """Also alert when the offensive and hate scores together reach this. Default: only hate alerts."""
    target_thresholds: Annotated[dict[Target, Threshold] | None, NoDecode, BeforeValidator(_as_table)] = None
    """The alert threshold for hate toward these groups, such as `religion=0.6,race=0.6`."""
    trusted_authors: Annotated[list[str] | None, NoDecode, BeforeValidator(_as_list)] = None
    """Ids of authors whose posts are labelled but raise no alert, separated by commas."""

    def with_model(self, model: str, alert_threshold: float | None) -> "ModelSettings":
        """The same policy on another bundle, where `default` is the shipped one."""
        threshold = alert_threshold or self.alert_threshold
        return self.model_copy(update={"model": None if model == "default" else model, "alert_threshold": threshold})


class SourceSettings(_Group):
    source: Source = "plain"
    """The wire shape of the records."""
    id_field: str = "id"
    """Path of the post's id, for the `plain` and `debezium` sources."""
    text_field: str = "text"
    """Paths of its text fields, separated by commas, such as `post.body,post.images[].alt`."""
    author_field: str = "author_id"
    """Path of its author's id."""
    revision_field: str = "revision"
    """Path of its revision."""
    deleted_field: str = "deleted"
    """Path of the flag that marks it deleted."""
    thread_field: str = "reply_to"
    """Path of its thread's id, or of the post that it answers."""
    time_field: str = "created_at"
    """Path of when it was written: ISO 8601, or a number since 1970."""
    score_private: bool = False
    """Also score Mastodon's private and direct posts. Their alerts copy their text to moderators."""


class FileSettings(_Group):
    format: Literal["jsonl", "json", "csv", "tsv", "text"] | None = None
    """The input's format. Default: by the file's ending, or else JSON."""
    encoding: str | None = None
    """The input's encoding, such as `cp1252`. Default: UTF-8, or what its byte-order mark says."""
    text_column: str | None = None
    """Header of a table's text column, where it is not obvious."""
    id_column: str | None = None
    """Header of a table's id column, where it is not obvious. Without one, the id is the line number."""


class KafkaSettings(_Group):
    brokers: str = "localhost:9092"
    """Kafka's bootstrap addresses, separated by commas."""
    topic: Topic = "posts"
    """The topic of posts. Outputs go to this name with `.labels`, `.alerts`, `.dead` and so on added."""
    tls: bool | None = None
    """Encrypt, and verify the brokers' certificates. Default: on when any other TLS or SASL setting is."""
    tls_ca_file: FilePath | None = None
    """PEM file of the authorities to trust. Default: the system's."""
    tls_cert_file: FilePath | None = None
    """PEM file of this client's certificate, for mutual TLS."""
    tls_key_file: FilePath | None = None
    """PEM file of its key, unless that is in the certificate's file."""
    tls_key_password_file: FilePath | None = None
    """A file that holds the key's password."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    """How to log in to Kafka."""
    sasl_username: str | None = None
    """The name to log in with."""
    sasl_password: SecretStr | None = None
    """Its password. Other users of the machine can read flags, so prefer the variable or a file."""
    sasl_password_file: FilePath | None = None
    """A file that holds its password."""

    @property
    def broker_list(self) -> list[str]:
        return [address.strip() for address in self.brokers.split(",")]

    @property
    def labels_topic(self) -> str:
        return f"{self.topic}.labels"

    @property
    def alerts_topic(self) -> str:
        return f"{self.topic}.alerts"

    @property
    def dead_topic(self) -> str:
        return f"{self.topic}.dead"

    @property
    def incidents_topic(self) -> str:
        return f"{self.topic}.incidents"

    @property
    def reviews_topic(self) -> str:
        return f"{self.topic}.reviews"

    @property
    def explanations_topic(self) -> str:
        return f"{self.topic}.explanations"

    @property
    def topics(self) -> list[str]:
        """Those that a worker cannot run without."""
        return [self.topic, self.labels_topic, self.alerts_topic, self.dead_topic]


class ListenSettings(_Group):
    host: str = "127.0.0.1"
    """The address that listeners bind."""


class ServeSettings(_Group):
    port: int = Field(8080, ge=0, le=65535)
    """Of the API and the console. 0 takes any that is free."""
    token: SecretStr | None = None
    """What clients must show. Needed on any address but loopback. Prefer the variable or a file to the flag."""
    token_file: FilePath | None = None
    """A file that holds it."""
    other_models: Annotated[list[str] | None, NoDecode, BeforeValidator(_as_list)] = None
    """More bundles that a request may name, separated by commas. `default` is the shipped one."""


class WorkerSettings(_Group):
    group: str = Field("tidegate", min_length=1)
    """The consumer group. A new group starts from the oldest post."""
    processes: int = Field(1, ge=1, le=64)
    """Workers to run side by side, as one GPU needs. They share the threads, and take consecutive metrics ports."""
    session_timeout_s: float = Field(10, ge=6, le=120)
    """How long the group waits for a silent worker before it shares out its partitions."""


class MonitorSettings(_Group):
    metrics_port: int | None = Field(None, ge=1, le=65535)
    """Serve `/metrics`, `/healthz` and `/readyz` on this port. Default: no listener."""
    stall_timeout_s: float = Field(120, gt=0)
    """`/healthz` fails when one batch of the model, or one delivery, has taken this long."""


class ShadowSettings(_Group):
    shadow_model: str | None = None
    """A candidate bundle that scores a share of posts, for metrics alone."""
    shadow_share: float = Field(0.1, gt=0, le=1)
    """The share of posts that it is given."""
    shadow_threshold: Threshold | None = None
    """Its alert threshold. Default: `alert_threshold` where that is set, or else its own."""


class RaidSettings(_Group):
    raids: bool = True
    """Watch the alerts for raids."""
    raid_window_s: float = Field(300, ge=1, le=86_400)
    """The longest stretch that is compared with the baseline, and the calm that closes an incident."""
    raid_factor: float = Field(3, ge=1)
    """A raid has this many times the alerts that are expected, and `raid_min_alerts` more."""
    raid_min_alerts: int = Field(20, ge=4)
    """For a target group. A thread or an author needs half as many."""


class ExplainSettings(_Group):
    explain_url: AnyHttpUrl | None = None
    """An OpenAI-compatible endpoint, such as `http://localhost:8000/v1`. `explain` sends it the alerts' text."""
    explain_model: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """The chat model to ask for there."""
    explain_key: SecretStr | None = None
    """Its API key. Other users of the machine can read flags, so prefer the variable or a file."""
    explain_key_file: FilePath | None = None
    """A file that holds the key."""
    explain_reasoning: bool = False
    """The model reasons first: give it room to, by `max_completion_tokens`, and set no temperature."""
    explain_timeout_s: float = Field(60, gt=0, le=3_600)
    """How long one request may take, to its last byte."""
    explain_concurrency: int = Field(4, ge=1, le=64)
    """Requests in flight at once."""
    explain_group: Annotated[str, Field(min_length=1)] | None = None
    """The explainers' consumer group. A new group starts from the oldest alert. Default: the topic and `.explain`."""


class LogSettings(_Group):
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe of Tidegate's own messages to show."""


class DataSettings(_Group):
    data: Path = Path("data")
    """The folder of corpora."""


class Settings(
    LogSettings,
    DataSettings,
    ExplainSettings,
    RaidSettings,
    ShadowSettings,
    MonitorSettings,
    WorkerSettings,
    ServeSettings,
    ListenSettings,
    KafkaSettings,
    FileSettings,
    SourceSettings,
    ModelSettings,
    BaseSettings,
    env_prefix="TIDEGATE_",
    env_ignore_empty=True,
):
    @classmethod
    def settings_customise_sources(cls, settings_cls: type[BaseSettings], *_: Any, **sources: Any) -> tuple[Any, ...]:
        """Only `load` reads variables."""
        return (sources["init_settings"],)

    @classmethod
    def load(cls, config: Path | None, **flags: Any) -> "Settings":
        """A flag of None was not given. One file serves every command."""
        given = {name: value for name, value in flags.items() if value is not None}
        # Kubernetes sets TIDEGATE_METRICS_PORT=tcp://… where a Service is named tidegate-metrics.
        variables = {
            name: value for name, value in EnvSettingsSource(cls)().items() if not str(value).startswith("tcp://")
        }
        try:
            return cls(**(_read(config) if config else {}) | variables | given)
        except ValidationError as error:
            raise TidegateError(f"Bad setting. {describe(error)}") from None


def _read(config: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(config.read_text("utf-8-sig"))
    except ValueError as error:
        raise TidegateError(f"{config} is not valid TOML in UTF-8: {error}") from None
    values = {key.lower().replace("-", "_"): value for key, value in table.items()}
    for key in values.keys() - Settings.model_fields.keys():
        near = difflib.get_close_matches(key, Settings.model_fields, 1)
        raise TidegateError(
            f"{config}: no setting is named {key}." + "".join(f" Did you mean {name}?" for name in near)
        )
    return values
