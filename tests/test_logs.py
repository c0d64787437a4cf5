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
