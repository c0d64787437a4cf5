import pytest
import typer

from tidegate.cli import app
from tidegate.errors import TidegateError
from tidegate.settings import Settings


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "tidegate.toml").write_text(text, encoding)
        return tmp_path / "tidegate.toml"

    return write


def test_a_flag_beats_a_variable_which_beats_the_file(config, monkeypatch):
    monkeypatch.setenv("TIDEGATE_GROUP", "variable")
    monkeypatch.setenv("TIDEGATE_TOPIC", "variable")
    monkeypatch.setenv("TIDEGATE_GATE", "false")
    settings = Settings.load(config('group = "file"\ntopic = "file"\nthreads = 3'), group="flag", threads=None)
    assert (settings.group, settings.topic, settings.threads, settings.gate) == ("flag", "variable", 3, False)


def test_every_setting_is_a_flag_of_some_command():
    flags = {
        option
        for command in typer.main.get_command(app).commands.values()
        for each in command.params
        for option in each.opts
    }
    assert {f"--{name.replace('_', '-')}" for name in Settings.model_fields} <= flags


def test_a_file_as_an_editor_saves_it_is_read(config):
    assert Settings.load(config("Alert-Threshold = 0.9\r\n", "utf-8-sig")).alert_threshold == 0.9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("treads = 2", "Did you mean threads"),
        ("threads = 0", "threads: Input should be greater"),
        ("alert_threshold = 90", "alert_threshold"),
        ('device = "tpu"', "'auto', 'cpu' or 'cuda'"),
        ("[target_thresholds]\nreligon = 0.5", "religon.*'religion'"),
        ("[target_thresholds]\nrace = 50", "target_thresholds.race"),
        ("trusted_author = ['7']", "Did you mean trusted_authors"),
        ("trusted_authors = [1.5]", "trusted_authors.0"),
        ("threads =", "not valid TOML"),
    ],
)
def test_a_bad_file_names_its_fault(config, text, message):
    with pytest.raises(TidegateError, match=message):
        Settings.load(config(text))


def test_a_policy_reads_the_same_from_a_file_a_variable_and_a_flag(config, monkeypatch):
    filed = Settings.load(config('trusted_authors = [7, "a b"]\n[target_thresholds]\nRace = 0.6\norigin = 0.9'))
    assert (filed.trusted_authors, filed.target_thresholds) == (["7", "a b"], {"race": 0.6, "origin": 0.9})
    assert Settings.load(None, trusted_authors="7, a b", target_thresholds="race=0.6, origin=0.9") == filed
    monkeypatch.setenv("TIDEGATE_TRUSTED_AUTHORS", "7,a b")
    monkeypatch.setenv("TIDEGATE_TARGET_THRESHOLDS", "race=0.6,origin=0.9")
    assert Settings.load(None) == filed


def test_variables_that_kubernetes_injects_break_nothing(monkeypatch):
    for name in ("PORT", "METRICS_PORT", "SERVICE_HOST", "SERVICE_PORT", "PORT_9100_TCP"):
        monkeypatch.setenv(f"TIDEGATE_{name}", "tcp://127.0.0.1:9100")
    assert Settings.load(None).metrics_port is None


def test_a_secret_is_in_no_error_or_repr(config):
    with pytest.raises(TidegateError) as raised:
        Settings.load(config("sasl_password = 8675309"))
    assert "8675309" not in str(raised.value) + repr(Settings(sasl_password="8675309"))
