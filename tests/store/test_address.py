import pytest

import robin
from robin.store.redis.address import parse


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://", "redis://localhost:6379/0"),
        ("REDIS://user:hunter2@Host:7000/3", "redis://host:7000/3"),
        ("rediss://:hunter%2F2@host?db=2", "rediss://host:6379/2"),
        ("unix:///run/redis.sock?password=hunter2", "unix:///run/redis.sock"),
    ],
)
def test_an_address_is_shown_without_its_password(url, shown):
    assert str(parse(url)) == shown
    assert "hunter" not in repr(parse(url))


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("localhost:6379", "must start with redis://"),
        ("http://:hunter2@host", "must start with redis://"),
        ("redis://:hunter2@host/abc", "database as a number"),
        ("redis://:hunter2@host:port", "host or port"),
        ("redis://:hunter/2@host", "percent-encode"),
        ("redis://:12#hunter2@host", "percent-encode"),
        ("redis://host?pasword=hunter2", 'Did you mean "password"'),
        ("unix://relative.sock", "absolute path"),
    ],
)
def test_a_wrong_url_is_explained_and_never_quoted(url, message):
    with pytest.raises(robin.ConfigError, match=message) as caught:
        parse(url)
    assert "hunter" not in str(caught.value)


def test_a_socket_a_database_and_any_prefix_are_honoured(redis_server, db):
    prefix = "it's \\ {é}:"
    robin.Robin(f"unix://{redis_server.socket}?db=3", key_prefix=prefix).push("job")
    assert db.dbsize() == 0
    db.swapdb(0, 3)
    assert set(db.keys()) == {f"{prefix}queues".encode(), f"{prefix}queue:default".encode()}
