import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.needs import need
from tests.support.zoo import Zoo

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def zoo():
    need(os.environ.get("PYROOST_ZOO"), "the zoo (set PYROOST_ZOO)")
    return Zoo(os.environ["PYROOST_ZOO"])
