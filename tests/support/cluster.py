"""A private Redis Cluster of primaries, which goes on serving the other slots while one node is down."""

import signal
from contextlib import contextmanager

from tests.support.redis_server import RedisServer
from tests.support.waiting import until

SLOTS = 16_384


class Cluster:
    def __init__(self, primaries=3):
        self.nodes = []
        for number in range(primaries):
            slots = range(number * SLOTS // primaries, (number + 1) * SLOTS // primaries)
            node = self._start_node()
            node.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            node.client.execute_command("CLUSTER", "ADDSLOTS", *slots)
        self.url = f"redis://127.0.0.1:{self.nodes[0].port}"
        self._meet()

    def add_node(self):
        """Add a primary that has no slots."""
        node = self._start_node()
        self._meet()
        return node

    def slot_of(self, partition):
        return self.nodes[0].client.execute_command("CLUSTER", "KEYSLOT", partition.keys.placeholder)

    def owner_of(self, partition):
        slot, ranges = self.slot_of(partition), self.nodes[0].client.execute_command("CLUSTER", "SLOTS")
        port = next(owner[1] for first, last, owner, *_ in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def client_of(self, partition):
        return self.owner_of(partition).client

    def move(self, partition, target, half_way=lambda: None):
        """Move a partition's slot, as `redis-cli --cluster reshard` does."""
        slot, source = self.slot_of(partition), self.owner_of(partition)
        target.client.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.client.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        for share in (2, 1):
            if keys := source.client.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 10**7)[::share]:
                source.client.execute_command("MIGRATE", "127.0.0.1", target.port, "", 0, 20_000, "KEYS", *keys)
            if share == 2:
                half_way()
        for node in dict.fromkeys([target, source, *self.nodes]):
            node.client.execute_command("CLUSTER", "SETSLOT", slot, "NODE", target.id)

    @contextmanager
    def frozen(self, node):
        """The node accepts connections, and answers nothing."""
        node.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            node.process.send_signal(signal.SIGCONT)

    @contextmanager
    def not_serving(self, partition):
        """The partition's node refuses at once to work on any of that store's. Yields their numbers."""
        node = self.owner_of(partition)
        slots = {each.number: self.slot_of(each) for each in partition.partitions if self.owner_of(each) is node}
        node.client.execute_command("CLUSTER", "DELSLOTS", *slots.values())
        try:
            yield list(slots)
        finally:
            node.client.execute_command("CLUSTER", "ADDSLOTS", *slots.values())

    def flush(self):
        for node in self.nodes:
            node.client.flushall()

    def dispose(self):
        for node in self.nodes:
            node.dispose()

    def _start_node(self):
        options = ["--cluster-enabled", "yes", "--cluster-require-full-coverage", "no"]
        node = RedisServer(*options, "--cluster-allow-replica-migration", "no")
        node.id = node.client.execute_command("CLUSTER", "MYID")
        self.nodes.append(node)
        return node

    def _meet(self):
        for at, node in enumerate(self.nodes):
            for other in self.nodes[:at]:
                node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", other.port)
        wanted = ["cluster_state:ok", f"slots_ok:{SLOTS}", f"known_nodes:{len(self.nodes)}"]

        def is_ready(node):
            info = str(node.client.execute_command("CLUSTER", "INFO"))
            return all(each in info for each in wanted) and "handshake" not in str(
                node.client.execute_command("CLUSTER", "NODES")
            )

        until(lambda: all(map(is_ready, self.nodes)))


def keys_like(cluster, pattern):
    return [key for node in cluster.nodes for key in node.client.keys(pattern)]
