from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import robin
from robin.store.redis.address import parse


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://", "redis://localhost:6379/0"),
        ("REDIS://user:hunter2@Host:7000/3", "redis://host:7000/3"),
        ("rediss://:hunter%2F2@host?db=2", "rediss://host:6379/2"),
        ("redis://:hunter2@[::1]:7000", "redis://[::1]:7000/0"),
        ("valkey://:hunter2@host", "redis://host:6379/0"),
        ("valkeys://host?ssl_password=hunter2", "rediss://host:6379/0"),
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
        ("unix://run/redis.sock", "absolute path"),
        ("redis:host", "must start with redis://"),
        ("redis://:12?hunter2@host", "percent-encode"),
        ("redis://:12/hunter2@host", "percent-encode"),
        ("redis://host?socket_timeout=5password=hunter2", "socket_timeout must be a number of seconds"),
        ("rediss://host?ssl_cert_reqs=none;password=hunter2", 'ssl_cert_reqs must be "required" or "none"'),
        ("redis://host?ssl_cert_reqs=none", "does not start with rediss://"),
        ("redis://host?hunter2", "unknown option .* It takes client_name, db"),
    ],
)
def test_a_wrong_url_is_explained_and_never_quoted(url, message):
    with pytest.raises(robin.ConfigError, match=message) as caught:
        parse(url)
    assert "hunter" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("redis://host/3/?db=", {"tls": False, "node": ("host", 6379), "path": "", "database": 3, "username": None}),
        ("redis://host/3?db=4&db=5", {"database": 4, "password": None}),
        ("redis://u:p@ss@Master:1", {"name": "Master", "password": "p@ss"}),
        ("redis://host?username=u&password=p", {"username": "u", "password": "p"}),
        ("unix:///run/a%20b@1.sock", {"node": None, "path": "/run/a b@1.sock", "database": 0}),
        ("rediss://host?ssl_password=p", {"tls": True, "ssl_params": {"password": "p"}, "settings": {}}),
        ("redis://host?socket_timeout=7&protocol=3", {"settings": {"read_timeout": 7, "write_timeout": 7}}),
    ],
)
def test_each_part_of_a_url_is_read(url, expected):
    address = parse(url)
    assert {name: getattr(address, name) for name in expected} == expected


def test_redis_pys_options_set_robins_settings_or_are_ignored(redis_server):
    ignored = "health_check_interval=30&retry_on_timeout=true&socket_keepalive=1&protocol=3&decode_responses=True"
    url = f"{redis_server.url}?socket_timeout=7&socket_connect_timeout=2&max_connections=9&timeout=3&client_name=shop"
    store = robin.Robin(f"{url}&{ignored}", read_timeout=1)._store()
    names = ("read_timeout", "write_timeout", "connect_timeout", "pool_size", "pool_timeout")
    assert [getattr(store.settings, name) for name in names] == [7, 7, 2, 9, 3]
    assert store.read([("CLIENT", "GETNAME")]) == [b"shop"]


@given(st.text(min_size=1), st.text(min_size=1))
def test_any_user_name_and_password_arrive_if_they_are_percent_encoded(username, password):
    address = parse(f"redis://{quote(username, safe='')}:{quote(password, safe='')}@host")
    assert (address.username, address.password, address.node) == (username, password, ("host", 6379))


@given(st.lists(st.sampled_from([*":/?#@[]%&= .1", "host", "db", "socket_timeout", "ssl_min_version"])).map("".join))
def test_whatever_else_a_password_has_it_is_never_shown(rest):
    for url in (f"rediss://:hunter2{rest}@host", f"rediss://:{rest}hunter2@host"):
        try:
            shown = repr(parse(url))
        except robin.ConfigError as error:
            shown = str(error)
        assert "hunter" not in shown


def test_a_socket_a_database_and_any_prefix_are_honoured(redis_server, db):
    prefix = "it's \\ {é}:"
    robin.Robin(f"unix://{redis_server.socket}?db=3", key_prefix=prefix).push("job")
    assert db.dbsize() == 0
    db.swapdb(0, 3)
    assert set(db.keys()) == {f"{prefix}queues".encode(), f"{prefix}queue:default".encode()}
