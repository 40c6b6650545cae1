import pytest

from tests.broker.guarded import GuardedKafka
from tests.broker.helpers import Admin


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    with GuardedKafka(tmp_path_factory.mktemp("guarded")) as broker:
        yield broker


@pytest.fixture
def unguarded(guarded, settings):
    """Settings that reach the guarded broker with every right."""
    return settings.changed(kafka=guarded.address)


@pytest.fixture
def admin(settings):
    return Admin(settings.kafka)
