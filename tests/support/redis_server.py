"""A private Redis."""

import shutil
import subprocess
import tempfile

import orjson
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.waiting import free_port, until


class RedisServer:
    def __init__(self, *arguments, password=None):
        self.port = free_port()
        self.folder = tempfile.mkdtemp(prefix="robin-")
        self.socket = f"{self.folder}/redis.sock"
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"
        self.client = Client(unix_socket_path=self.socket, password=password, retry=Retry(NoBackoff(), 0))
        self._arguments = [*arguments, *(["--requirepass", password] if password else [])]
        self.start()

    def start(self):
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        where = ["--bind", "127.0.0.1", "--port", str(self.port), "--unixsocket", self.socket, "--dir", self.folder]
        self.process = subprocess.Popen([program, *where, "--save", "", *self._arguments], stdout=subprocess.DEVNULL)
        until(self._answers)

    def stop(self, save=False):
        if save:
            self.client.save()
        self.client.connection_pool.disconnect()
        self.process.kill()
        self.process.wait()

    def dispose(self):
        self.stop()
        shutil.rmtree(self.folder)

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ResponseError:  # PING, or a command of redis-py's handshake, has been renamed away
            return True
        except redis.ConnectionError:
            return False


class Client(redis.Redis):
    """Reads the layout directly, so that tests don't check Robin with Robin."""

    def queued(self, queue="default"):
        """In the order in which they will run."""
        return [orjson.loads(job) for job in reversed(self.lrange(f"robin:queue:{queue}", 0, -1))]

    def members(self, name):
        return [orjson.loads(job) for job in self.zrange(f"robin:{name}", 0, -1)]

    def due_in(self, name):
        now = self.now()
        return [score - now for _, score in self.zrange(f"robin:{name}", 0, -1, withscores=True)]

    def make_due(self, name):
        self.zadd(f"robin:{name}", dict.fromkeys(self.zrange(f"robin:{name}", 0, -1), 0), xx=True)

    def in_flight(self):
        return [job for key in self.keys("robin:inflight:*") for job in self.hvals(key)]

    def total(self, name):
        return int(self.get(f"robin:stat:{name}") or 0)

    def now(self):
        seconds, microseconds = self.time()
        return seconds + microseconds / 1e6

    def commands(self):
        return self.info("stats")["total_commands_processed"]

    def everything(self):
        """Every key and value, as one string of bytes. Redis's own order changes while it resizes a table."""
        readers = {
            b"string": self.get,
            b"hash": lambda key: dict(sorted(self.hgetall(key).items())),
            b"set": lambda key: sorted(self.smembers(key)),
            b"list": lambda key: self.lrange(key, 0, -1),
            b"zset": lambda key: self.zrange(key, 0, -1),
            b"none": lambda key: None,
        }
        return repr({key: readers[self.type(key)](key) for key in sorted(self.keys())}).encode()
