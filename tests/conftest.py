import os
import random

import pytest
from hypothesis import HealthCheck, settings

from loadtest import broker
from tidegate import Moderator

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="Seeds the traffic and the timing of the fault suite.")


@pytest.fixture(autouse=True, scope="session")
def _no_outside_settings():
    for name in [name for name in os.environ if name.upper().startswith("TIDEGATE_")]:
        del os.environ[name]


@pytest.fixture
def chance(request):
    return random.Random(f"{request.config.getoption('seed')} {request.node.name}")


@pytest.fixture(scope="session")
def moderator():
    return Moderator.load(device="cpu")


@pytest.fixture(scope="session")
def java():
    if problem := broker.missing_tools():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)
