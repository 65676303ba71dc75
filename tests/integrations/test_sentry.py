import json

import pytest

from tests.support.waiting import until

SETUP = """
    import logging
    import sentry_sdk
    from sentry_sdk.integrations.logging import LoggingIntegration
    from robin.integrations import sentry

    class Transport(sentry_sdk.transport.Transport):
        def capture_envelope(self, envelope):
            if event := envelope.get_event():
                mark("event", event)

    logs = [LoggingIntegration(event_level=logging.ERROR)]
    sentry_sdk.init("http://key@127.0.0.1/1", transport=Transport, integrations=logs, auto_enabling_integrations=False)
    sentry.install(app)
    sentry.install(app)

    @app.job(name="fail", backoff=robin.backoff.linear(0.01), retry=1)
    def fail(secret):
        sentry_sdk.set_tag("own", "yes")
        raise ValueError("broken")

    @app.job(name="later", retry=0)
    async def later(secret):
        sentry_sdk.set_tag("own", "async")
        raise KeyError("broken")

    @app.job(name="steer")
    def steer(kind):
        raise getattr(robin, kind)

    @app.job(name="stuck", timeout=0.05, retry=False)
    def stuck():
        time.sleep(60)
"""


@pytest.mark.quick
def test_each_failure_is_one_event_with_its_job_and_no_argument(project, db):
    project.write(SETUP)
    jid = project.push("fail", "hunter2", queue="mail").jid
    project.push("later", "hunter2")
    project.push_each("steer", ["Discard", "Retry"])
    swarm = project.swarm(1, "-c", 1)
    until(lambda: db.total("processed") == 5)
    db.lpush("robin:queue:default", "hunter2 is not JSON")
    until(lambda: db.total("processed") == 6)
    swarm.stop()
    events = project.values("event")
    seen = [
        (error["type"], error["mechanism"]["handled"], tags.get("robin.job"), tags.get("own"))
        for event in events
        for error, tags in [(event["exception"]["values"][-1], event["tags"])]
    ]
    assert sorted(seen, key=str) == [
        ("CorruptJob", True, None, None),
        ("KeyError", False, "later", "async"),
        *[("ValueError", False, "fail", "yes")] * 2,
    ]
    facts = [event["contexts"]["robin"] for event in events if event["tags"].get("robin.jid") == jid]
    assert facts == [{"job": "fail", "jid": jid, "queue": "mail", "retry_count": count} for count in (0, 1)]
    assert "hunter2" not in json.dumps(events)


def test_a_stuck_job_is_an_event(project):
    project.write(SETUP, timeout_grace=0.05)
    project.push("stuck")
    project.run()
    assert project.await_marks("event")[0].value["tags"]["robin.job"] == "stuck"
