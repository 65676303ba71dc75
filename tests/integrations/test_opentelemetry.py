import pytest

from tests.support.waiting import until

SETUP = """
    from opentelemetry import baggage, context, trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
    from robin.integrations import opentelemetry

    class Exporter(SpanExporter):
        def export(self, spans):
            for span in spans:
                mark("span", json.loads(span.to_json()))

    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(BatchSpanProcessor(Exporter(), schedule_delay_millis=600_000))
    opentelemetry.install(app, parent={parent!r})
    tracer = trace.get_tracer("shop")

    @app.job(name="job", queue="mail", retry=0)
    async def job(what):
        with tracer.start_as_current_span(f"inside for {{baggage.get_baggage('user')}}"):
            pass
        raise robin.Discard if what == "discard" else ValueError("broken")

    if __name__ == "__main__":
        context.attach(baggage.set_baggage("user", "ann"))
        with tracer.start_as_current_span("request"):
            mark("jid", job.perform_async("hunter2").jid)
"""


@pytest.mark.parametrize("parent", ["child", "link"])
@pytest.mark.quick
def test_a_run_in_a_forked_child_is_tied_to_its_push(project, db, parent):
    project.write(SETUP.format(parent=parent))
    assert project.python("jobs.py").status == 0
    swarm = project.swarm(1)
    until(lambda: db.total("processed"))
    project.push("job", "discard", queue="other")
    until(lambda: db.total("processed") == 2)
    swarm.stop()
    spans = {each["name"]: each for each in project.values("span")}
    send, run, untraced = spans["send mail"], spans["process mail"], spans["process other"]

    assert (send["kind"], run["kind"]) == ("SpanKind.PRODUCER", "SpanKind.CONSUMER")
    assert send["parent_id"] == spans["request"]["context"]["span_id"]
    assert spans["inside for ann"]["parent_id"] == run["context"]["span_id"]
    assert [link["context"]["span_id"] for link in run["links"]] == [send["context"]["span_id"]]
    same_trace = run["context"]["trace_id"] == send["context"]["trace_id"]
    assert (run["parent_id"], same_trace) == (
        (send["context"]["span_id"], True) if parent == "child" else (None, False)
    )
    assert run["attributes"] == {
        "messaging.system": "robin",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": "mail",
        "messaging.message.id": project.values("jid")[0],
        "robin.job.class": "job",
        "robin.job.retry_count": 0,
        "error.type": "ValueError",
    }
    assert [each["status"]["status_code"] for each in (run, untraced)] == ["ERROR", "UNSET"]
    assert (untraced["parent_id"], untraced["links"], "hunter2" in str(spans)) == (None, [], False)
