import os
import secrets
from contextlib import contextmanager
from pathlib import Path

import pytest

from stream_app.local.kafka import KafkaServer
from stream_app.local.redis import RedisServer
from stream_app.settings import Settings
from tests.harness import Workers, drop_namespace, running_servers


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """Real Kafka and Redis, shared by every test. A test that disturbs a server takes its own instead."""
    with running_servers(tmp_path_factory.mktemp("servers")) as running:
        yield running


@contextmanager
def _fresh_namespace(servers):
    namespace = f"test{secrets.token_hex(6)}"
    yield Settings(kafka=servers.kafka, redis=servers.redis, namespace=namespace, http_port=0)
    drop_namespace(servers, namespace)


@pytest.fixture
def settings(servers):
    with _fresh_namespace(servers) as fresh:
        yield fresh


@pytest.fixture(scope="module")
def module_settings(servers):
    with _fresh_namespace(servers) as fresh:
        yield fresh


@pytest.fixture
def workers(settings, tmp_path):
    # Asking for `settings` makes the workers end before their namespace is dropped.
    with Workers(tmp_path) as starter:
        yield starter


@pytest.fixture(scope="module")
def module_workers(module_settings, tmp_path_factory):
    with Workers(tmp_path_factory.mktemp("workers")) as starter:
        yield starter


@pytest.fixture
def own_kafka(tmp_path):
    with KafkaServer(tmp_path) as server:
        yield server


@pytest.fixture
def own_redis(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which are not ours to commit."""
    default = Path(__file__).parents[2] / "shared/data"
    folder = Path(os.environ.get("STREAM_APP_TEST_DATA", default))
    if not folder.is_dir():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"the public data sets are not in {folder}; STREAM_APP_TEST_DATA names another folder")
    return folder
