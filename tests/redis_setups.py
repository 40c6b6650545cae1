"""Redis as others run it: Valkey, replicas behind Sentinel or a stable address, and a cluster."""

import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

import redis

from stream_app.local.ports import LOOPBACK, free_port
from stream_app.local.programs import from_conda
from stream_app.local.redis import RedisServer
from tests.harness import eventually


def client_of(server, **options):
    return redis.Redis(LOOPBACK, server.port, decode_responses=True, retry=None, **options)


class Valkey(RedisServer):
    def prepare(self):
        return [str(from_conda("valkey-server") / "bin/valkey-server"), *super().prepare()[1:]]


class Sentinel(RedisServer):
    ready_text = "+monitor master"

    def __init__(self, directory, master, *lines):
        super().__init__(directory)
        self._lines = [
            f"bind {LOOPBACK}",
            f"port {self.port}",
            f"sentinel monitor shop {LOOPBACK} {master.port} 1",
            "sentinel down-after-milliseconds shop 1500",
            "sentinel failover-timeout shop 5000",
            *lines,
        ]

    def prepare(self):
        program, file = super().prepare()[0], self.data / "sentinel.conf"
        file.write_text("\n".join([*self._lines, ""]))
        return [program, str(file), "--sentinel"]

    def master_port(self):
        with client_of(self) as sentinel:
            return int(sentinel.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "shop")[1])


class StableAddress:
    """Like a managed endpoint: new connections go to `target`, and old ones stay where they are."""

    def __init__(self, target):
        self.target = target
        self._listener = socket.create_server((LOOPBACK, 0))
        self.url = f"redis://{LOOPBACK}:{self._listener.getsockname()[1]}/0"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection((LOOPBACK, self.target.port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    @staticmethod
    def _relay(source, sink):
        with suppress(OSError), sink:
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def cluster(directory, namespace):
    """Two masters. The second has the namespace's slot, and the first all the others."""
    # Otherwise a master that gives its last slot away becomes a replica.
    config = {"cluster-enabled": "yes", "cluster-allow-replica-migration": "no"}
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(RedisServer(directory / name, config=config | {"cluster-port": free_port()}))
            for name in ("first", "second")
        ]
        first, second = (stack.enter_context(client_of(node)) for node in nodes)
        slot = first.execute_command("CLUSTER", "KEYSLOT", namespace)
        first.execute_command("CLUSTER", "ADDSLOTS", *(set(range(16384)) - {slot}))
        second.execute_command("CLUSTER", "ADDSLOTS", slot)
        first.execute_command("CLUSTER", "MEET", LOOPBACK, nodes[1].port, nodes[1].config["cluster-port"])
        for client in (first, second):
            eventually(lambda client=client: "cluster_state:ok" in client.execute_command("CLUSTER", "INFO"))
        yield nodes


@contextmanager
def moving_slot(namespace, source, target):
    """In the block, half of the namespace's keys have moved."""
    with client_of(source) as giver, client_of(target) as taker:
        slot = giver.execute_command("CLUSTER", "KEYSLOT", namespace)
        giver_id, taker_id = (each.execute_command("CLUSTER", "MYID") for each in (giver, taker))

        def move(share):
            keys = giver.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 10**6)
            # Users go first, so that a scan of them can come up short while all else is in place.
            keys = sorted(keys, key=lambda key: ":opinions:" not in key)[: int(share * len(keys))]
            giver.execute_command("MIGRATE", LOOPBACK, target.port, "", 0, 5000, "KEYS", *keys)

        taker.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", giver_id)
        giver.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", taker_id)
        move(0.5)
        yield
        move(1)
        for each in (taker, giver):
            each.execute_command("CLUSTER", "SETSLOT", slot, "NODE", taker_id)
