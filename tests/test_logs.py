import json
import logging

import pytest

from tests.helpers import HATE
from tidegate import logs


@pytest.mark.parametrize("service", [False, True])
def test_an_unexpected_error_is_traced_without_its_message(capsys, monkeypatch, service):
    monkeypatch.setattr(logging.root, "handlers", [])
    logs.configure("debug", service=service)
    try:
        raise KeyError(HATE)
    except KeyError:
        logging.getLogger("tidegate").exception("Failed")
    logging.getLogger("aiokafka").debug(HATE)
    shown = capsys.readouterr().err
    assert "KeyError" in shown and "test_logs.py" in shown and "vermin" not in shown
    assert not service or json.loads(shown)["level"] == "error"


def test_the_kafka_clients_retries_are_logged_once_and_our_own_lines_always(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    logs.configure()
    for name in ["aiokafka.client", "tidegate"] * 3:
        logging.getLogger(name).error(name)
    assert capsys.readouterr().err.split().count("error:") == 1 + 3
