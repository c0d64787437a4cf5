from contextlib import ExitStack

import pytest

from tests.stream.harness import Stream
from tests.stream.secured import SecuredKafka
from tidegate.stream.embedded import embedded_broker


@pytest.fixture(scope="session")
def kafka(java, tmp_path_factory):
    with SecuredKafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def streams(tmp_path):
    """Makes streams, and ends their workers after the test."""
    with ExitStack() as stack:
        yield lambda address, **options: stack.enter_context(Stream(address, tmp_path, **options))


@pytest.fixture
def apache(kafka, streams):
    return streams(kafka.address)


@pytest.fixture(params=["embedded", "apache"])
def stream(request, streams):
    if request.param == "apache":
        yield request.getfixturevalue("apache")
    else:
        with embedded_broker() as address:
            yield streams(address, embedded=True)
