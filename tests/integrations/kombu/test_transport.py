"""The broker's settings, and routing."""

import shutil
import ssl
import subprocess
from unittest.mock import Mock

import pytest
from celery.utils.nodenames import worker_direct
from kombu import Exchange, Queue
from kombu.common import Broadcast
from kombu.exceptions import OperationalError

import robin
from robin.errors import ConfigError
from robin.integrations.kombu import robin_app
from robin.integrations.kombu.subscribing import Subscriber
from robin.integrations.kombu.worker import Worker
from tests.support.certificates import certify, tls_arguments
from tests.support.waiting import PATIENCE, free_port, until


@pytest.fixture
def sentinel(redis_server, tmp_path):
    """The port of a Sentinel that knows the test's Redis as "shop"."""
    port, config = free_port(), tmp_path / "sentinel.conf"
    config.write_text(f"port {port}\nbind 127.0.0.1\nsentinel monitor shop 127.0.0.1 {redis_server.port} 1\n")
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    with subprocess.Popen([program, config, "--sentinel"], stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if b"+monitor" in line)
        yield port
        process.kill()


def send_and_read(celery):
    """Send a task, which uses both kombu's connection and Robin's, and return its arguments as they were stored."""
    celery.send_task("t", (7,), ignore_result=True)
    return [job.args for job in robin_app(celery).queues["celery"]]


def test_the_password_the_database_and_the_global_prefix_are_honoured(make_celery, own_redis):
    server = own_redis(password="p@ss")
    url = f"redis://:p%40ss@127.0.0.1:{server.port}/3"
    assert send_and_read(make_celery(url, None, broker_transport_options={"global_keyprefix": "shop:"})) == [[7]]
    assert list(server.client.info("keyspace")) == ["db3"]
    server.client.select(3)
    assert {b"shop:robin:queue:celery", b"shop:_kombu.binding.celery"} <= set(server.client.keys())


def test_a_unix_socket(make_celery, redis_server, db):
    assert send_and_read(make_celery(f"socket://{redis_server.socket}?virtual_host=2", None)) == [[7]]
    assert list(db.info("keyspace")) == ["db2"]


def test_tls_from_the_url_or_from_broker_use_ssl(make_celery, own_redis, tmp_path):
    authority, port = certify(tmp_path, "ca"), free_port()
    for name in ("server", "client"):
        certify(tmp_path, name, authority)
    own_redis(*tls_arguments(tmp_path, port))
    files = {"ssl_ca_certs": "ca.crt", "ssl_certfile": "client.crt", "ssl_keyfile": "client.key"}
    query = "&".join(f"{name}={value}" for name, value in files.items())
    assert send_and_read(make_celery(f"rediss://127.0.0.1:{port}/0?ssl_cert_reqs=required&{query}", None)) == [[7]]
    options = {**files, "ssl_cert_reqs": ssl.CERT_REQUIRED}
    assert send_and_read(make_celery(f"redis://127.0.0.1:{port}/1", None, broker_use_ssl=options)) == [[7]]


def test_rediss_with_no_options_does_not_verify_as_in_celery(make_celery):
    config = robin_app(make_celery(f"rediss://127.0.0.1:{free_port()}/0", None)).config
    assert (config.url.partition(":")[0], dict(config.ssl_params)) == ("rediss", {"cert_reqs": "none"})


def test_sentinels_of_which_the_first_is_down(make_celery, redis_server, db, sentinel):
    url = f"sentinel://127.0.0.1:{free_port()};sentinel://127.0.0.1:{sentinel}"
    celery = make_celery(url, None, broker_transport_options={"master_name": "shop"})
    assert send_and_read(celery) == [[7]]
    assert len(db.queued("celery")) == 1


def test_an_outage_is_celerys_error_and_a_list_of_urls_never_leaves_robins_transport(make_celery, own_redis, db):
    server = own_redis()
    policy = {"max_retries": 2, "interval_start": 0, "interval_step": 0}
    celery = make_celery([server.url, own_redis().url], None, task_publish_retry_policy=policy)
    assert send_and_read(celery) == [[7]]
    server.stop()
    with pytest.raises(OperationalError):
        celery.send_task("t")
    server.start()
    assert send_and_read(celery) == [[7]]


@pytest.mark.parametrize(
    ("url", "settings", "problem"),
    [
        ("amqp://guest:secret@127.0.0.1:1//", {}, "needs a Redis"),
        ("redis://:secret@127.0.0.1:1/abc", {}, "database as a number"),
        ("redis://:secret/@127.0.0.1:1/0", {}, "can't be read"),
        ("sentinel://127.0.0.1:1", {}, 'needs "master_name"'),
        ("redis+socket:///nowhere", {}, "Start it with socket://"),
        ("redis://127.0.0.1:1", {"broker_transport": None}, "Add broker_transport"),
        ("redis://127.0.0.1:1", {"broker_transport_options": {"robin": 5}}, "must be a dict"),
        ("redis://127.0.0.1:1", {"broker_transport_options": {"robin": {"key_prefx": ""}}}, "key_prefix"),
    ],
)
def test_a_broker_that_cannot_work_is_refused_without_showing_its_password(make_celery, url, settings, problem):
    with pytest.raises(ConfigError, match=problem) as refusal:
        robin_app(make_celery(url, None, **settings))
    assert "secret" not in str(refusal.value)


def test_purge_and_a_queues_size_count_jobs(celery):
    for priority in (0, 9):
        celery.send_task("t", priority=priority)
    with celery.connection() as connection:
        assert connection.default_channel.queue_declare("celery", passive=True).message_count == 2
    assert (celery.control.purge(), celery.control.purge()) == (2, 0)


def test_a_message_that_is_no_task_stays_kombus(celery):
    with celery.connection() as connection, connection.SimpleQueue("plain words") as queue:
        queue.put({"hello": "world"})
        assert (queue.qsize(), queue.get(timeout=PATIENCE).payload) == (1, {"hello": "world"})


def test_a_topic_exchange_gives_a_job_to_each_queue_that_a_worker_has_bound(make_celery, work, db):
    media = Exchange("media", type="topic")
    declared = [Queue("all", media, "media.#"), Queue("video", media, "media.video"), Queue("audio", media, "*.audio")]
    celery, seen = make_celery(task_queues=declared), []

    @celery.task(name="convert", bind=True, shared=False)
    def convert(self):
        seen.append((self.request.delivery_info["routing_key"], robin.current_job().queue))

    server = work(celery)
    until(lambda: db.scard("_kombu.binding.media") == 3)
    make_celery().send_task("convert", exchange="media", routing_key="media.video", declare=[media])
    until(lambda: len(seen) == 2)
    assert sorted(seen) == [("media.video", "all"), ("media.video", "video")]
    assert [queue.name for queue in server.config.queues] == ["all", "video", "audio", "celery"]


def test_a_broadcast_runs_once_on_each_node_and_a_direct_task_on_its_own(make_celery, work, db):
    seen = []
    for node in ("one", "two"):
        options = {"robin": {"tag": node}}
        celery = make_celery(task_queues=[Broadcast("all")], worker_direct=True, broker_transport_options=options)

        @celery.task(name="reload", bind=True, shared=False)
        def reload(self, why):
            seen.append((why, self.request.hostname.partition("@")[0]))

        work(celery)
    celery.send_task("reload", ("broadcast",), queue="all")
    celery.send_task("reload", ("direct",), queue=worker_direct(Worker.of(celery).hostname))
    until(lambda: len(seen) >= 3)
    assert sorted(seen) == [("broadcast", "one"), ("broadcast", "two"), ("direct", "two")]


def test_a_server_hears_commands_and_broadcasts_before_it_says_that_it_is_ready(make_celery, work, db, monkeypatch):
    monkeypatch.setattr(Subscriber, "start", lambda self: None)
    monkeypatch.setattr(Subscriber, "stop", Subscriber.close)
    work(make_celery(task_queues=[Broadcast("early")], control_exchange="early"))
    assert (db.publish("/0.early/celery", ""), db.publish("/0.early.pidbox", "")) == (1, 1)


def test_a_subscriber_drops_a_connection_that_fails_as_it_is_closed():
    class Idle(Subscriber):
        def _consume(self, connection):
            pass

    celery = Mock()
    connection = celery.connection_for_read.return_value
    connection.collect.side_effect = ValueError("I/O operation on closed file")
    subscriber = Idle("idle", Mock(), celery)
    subscriber.subscribe()
    subscriber.close()
    subscriber.close()
    assert connection.collect.call_count == 1


def test_broadcasts_go_on_after_another_child_of_the_swarm_has_stopped(make_celery, work, db):
    celery = make_celery(task_queues=[Broadcast("staying")])

    @celery.task(name="reload", shared=False)
    def reload():
        return "done"

    work(celery)
    work(celery).stop()
    until(lambda: db.publish("/0.staying/celery", "") == 1)
    assert celery.send_task("reload", queue="staying").get(PATIENCE) == "done"


def test_the_bindings_come_back_after_redis_has_lost_its_data(make_celery, work, db, monkeypatch):
    monkeypatch.setattr("robin.integrations.kombu.queues._BINDINGS_GAP", 0.01)
    work(make_celery(task_queues=[Queue("mail", Exchange("letters"), "to.mail")]))
    until(lambda: db.exists("_kombu.binding.letters") and db.keys("robin:celery_turn:*:bindings"))
    db.flushall()
    assert until(lambda: db.smembers("_kombu.binding.letters")) == {b"to.mail\x06\x16\x06\x16mail"}
