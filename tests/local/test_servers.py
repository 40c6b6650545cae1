from contextlib import closing

import pytest
import redis
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from stream_app.errors import StreamAppError
from stream_app.local.kafka import KafkaServer
from stream_app.local.ports import free_port
from stream_app.local.redis import RedisServer
from tests.harness import listening_hosts


@pytest.mark.soak
def test_kafka_keeps_a_committed_transaction_through_a_kill(tmp_path):
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="sesame";'
    config = {
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": login,
    }
    port = free_port()
    with KafkaServer(tmp_path / "a, b'c é", listeners={"SASL_PLAINTEXT": port}, config=config) as kafka:
        assert listening_hosts(kafka.pid) == {"127.0.0.1"}
        _write_in_transactions(kafka.address)
        assert _first_record(port) == b"committed"
        kafka.kill()
        kafka.start()
        assert _first_record(port) == b"committed"


def _first_record(port):
    consumer = Consumer(
        {
            "bootstrap.servers": f"127.0.0.1:{port}",
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": "ann",
            "sasl.password": "sesame",
            "group.id": "reader",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
        }
    )
    with closing(consumer):
        consumer.assign([TopicPartition("books", 0, 0)])
        return consumer.poll(30).value()


def _write_in_transactions(address):
    admin = AdminClient({"bootstrap.servers": address})
    admin.create_topics([NewTopic("books", 1)])["books"].result()
    producer = Producer({"bootstrap.servers": address, "transactional.id": "writer", "log_level": 3})
    producer.init_transactions(30)
    for value, end in ((b"aborted", producer.abort_transaction), (b"committed", producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce("books", value)
        producer.flush()
        end()


def test_redis_keeps_its_data_through_a_kill_and_takes_new_config(tmp_path):
    with RedisServer(tmp_path / "a, b'c é") as server:
        assert listening_hosts(server.pid) == {"127.0.0.1"}
        redis.Redis.from_url(server.url).set("book", "emma")
        server.kill()
        server.config["maxmemory"] = "8mb"
        store = redis.Redis.from_url(server.start().url, decode_responses=True)
        assert store.get("book") == "emma"
        assert store.config_get("maxmemory", "maxmemory-policy") == {
            "maxmemory": str(8 << 20),
            "maxmemory-policy": "noeviction",
        }


def test_a_server_that_cannot_start_says_why(tmp_path):
    with pytest.raises(StreamAppError, match=r"Redis stopped: .*memory value"):
        RedisServer(tmp_path, config={"maxmemory": "plenty"}).start()
