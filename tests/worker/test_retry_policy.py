"""The outcome that a failure is given, with no server."""

import json
from dataclasses import replace

import pytest

import robin
from robin import backoff
from robin.features.encryption.feature import keep_job_if_unreadable
from robin.features.limiters.feature import reschedule
from robin.jobs.feature import CannotRun
from robin.model import outcome, payload
from robin.model.run import Run
from robin.worker.execute.retry_policy import Failure, RetryPolicy

NOW, MS = 1000.5, 1_000_500
JOB = {"class": "job", "args": [1], "queue": "mail", "jid": "j"}
FAILED = {"error_class": "ValueError", "error_message": "no"}


class Case:
    def __init__(self, **settings):
        self.app = robin.Robin(**settings)
        self.policy, self.reported = RetryPolicy(self.app.config, self.app._hooks), []
        self.app.on_error(lambda error, context: self.reported.append((context["source"], str(error))))
        self.job = self.app.job(lambda value: None, name="job", backoff=backoff.linear(10))

    def options(self, **given):
        return replace(self.app._client.options_of(self.job._definition), **given)

    def fetched(self, stored):
        """The payload that the policy is given for a job from the queue "mail"."""
        return self.app._client.features.payload_for_next_run(Run({}, "mail", None, raw=stored))

    def unknown(self, stored, now=NOW):
        return self.policy.when_unknown(self.fetched(stored), "Why.", now)

    def limited(self, stored, error):
        return reschedule(self.fetched(stored), error, self.app.config, self.app._hooks)

    def fail(self, error=None, fields=(), **options):
        self.error = error or ValueError("no")
        failure = Failure(self.job._definition, self.options(**options), self.fetched(raw(fields)), self.error, NOW)
        result = self.policy.after_failure(failure)
        assert result.error is self.error
        if isinstance(result, outcome.Die):
            assert json.loads(result.job) == result.payload
        return result


def raw(fields=()):
    return json.dumps({**JOB, "queue": "elsewhere", **dict(fields)}).encode()


def summary(result):
    return result.delay if isinstance(result, outcome.RetryLater) else type(result).__name__


def test_a_failure_is_added_to_the_job_and_what_belonged_to_the_run_is_taken_off():
    stale = dict.fromkeys(["unknown_at", "recovered_at", "timed_out_at", "profile", "error_backtrace"], 1)
    first = json.loads(Case().fail(fields=stale).job)
    backtrace = payload.pack_backtrace(["ValueError: no"])
    assert first == {**JOB, **FAILED, "retry_count": 0, "failed_at": MS, "error_backtrace": backtrace}
    assert "error_backtrace" not in json.loads(Case().fail(fields=stale, backtrace=False).job)
    again = Case().fail(fields={**first, "failed_at": 5}, keep_result=60, dead="payments", retry_queue="slow")
    added = {"keep_result": 60, "dead": "payments", "queue": "slow"}
    assert json.loads(again.job) == {**first, "retry_count": 1, "failed_at": 5, "retried_at": MS, **added}
    assert json.loads(Case().fail(fields={"retry_count": 0}).job)["failed_at"] == MS
    assert Case().fail(retry=False).payload == {**first, "discarded_at": MS}


@pytest.mark.parametrize(
    ("error", "fields", "options", "expected"),
    [
        (None, {"retry_count": 18}, {}, 200),
        (None, {"retry_count": 19}, {}, "Die"),
        (None, {"retry_count": 0}, {"retry": 2}, 20),
        (None, {"retry_count": 1}, {"retry": 2}, "Die"),
        (None, {}, {"retry": 0, "dead": False}, "Drop"),
        (None, {}, {"retry_on": (OSError,)}, "Die"),
        (None, {}, {"retry_on": (OSError,), "dead": False}, "Drop"),
        (KeyError(), {}, {"retry_on": (LookupError,)}, 10),
        (KeyError(), {}, {"retry_on": ["LookupError"]}, 10),
        (None, {}, {"retry_on": ["LookupError"]}, "Die"),
        (None, {"retry_count": 98, "failed_at": MS - 500_000}, {"retry_for": 1500}, 1000),
        (None, {"retry_count": 98, "failed_at": MS - 500_001}, {"retry_for": 1500}, "Die"),
        (None, {"retry_count": 0, "failed_at": "?"}, {"retry_for": 19, "dead": False}, "Drop"),
        (robin.Kill(), {}, {"retry": False, "dead": False}, "Die"),
        (robin.Retry(wait=30), {}, {"retry_on": (OSError,)}, 30),
        (robin.Retry(wait=-5), {}, {}, 0),
        (robin.Retry(), {}, {}, 10),
        (robin.Retry(wait=30), {}, {"retry": False}, "Die"),
    ],
)
def test_the_options_decide(error, fields, options, expected):
    assert summary(Case().fail(error, fields, **options)) == expected


def test_the_jobs_own_handlers_have_their_say():
    case, answers, told = Case(), ["kill", "discard", None, "soon", 100], []
    case.job.retry_in(lambda count, error, job: told.append((count, error is case.error, job["jid"])) or answers.pop(0))
    *others, scattered = (summary(case.fail(dead=False)) for _ in range(5))
    assert (others, 100 < scattered <= 110, set(told)) == (["Die", "Drop", 10, 10], True, {(1, True, "j")})
    ((source, message),) = case.reported
    assert (source, message.startswith('retry_in\'s answer, if not "kill", "discard" or None, must')) == (
        "retry delay",
        True,
    )
    case.job.retries_exhausted(lambda job, error: "discard" if error is case.error and job["args"] == [1] else None)
    assert (case.fail(robin.Kill()).payload["discarded_at"], summary(case.fail(robin.Kill(), {"args": []}))) == (
        MS,
        "Die",
    )


def test_retry_in_discards_without_asking_retries_exhausted_whose_other_answers_change_nothing():
    case, asked = Case(), []
    case.job.retries_exhausted(lambda job, error: asked.append(error) or "keep")
    assert summary(case.fail(retry=0)) == "Die"
    case.job.retry_in(lambda *_: "discard")
    assert (summary(case.fail()), len(asked)) == ("Drop", 1)


def test_a_wait_that_is_no_duration_is_reported_by_its_source_and_no_wait_is_not():
    case = Case()
    case.fail(robin.Retry())
    case.limited(raw(), robin.OverLimit())
    assert case.reported == []
    case.fail(robin.Retry(wait="soon"))
    case.limited(raw(), robin.OverLimit(retry_after="soon", backoff=lambda *_: "soon"))
    assert [message.partition(" must")[0] for _, message in case.reported] == [
        "Retry's wait",
        "OverLimit's retry_after",
        "A rate limit backoff's answer",
    ]


def test_with_no_grace_an_unknown_job_dies_at_once_and_with_little_it_waits_that_long():
    results = [Case(unknown_job_grace=each).unknown(raw()) for each in (0, 0.5)]
    assert (type(results[0]), results[1].delay) == (outcome.Die, 0.5)


def test_a_handler_that_raises_is_named_and_changes_nothing():
    def broken(*args):
        raise OSError

    case = Case(retry_backoff=broken, backtrace_cleaner=broken, rate_limit_backoff=broken)
    case.job.retry_in(broken)
    case.job.retries_exhausted(broken)
    assert [summary(case.fail(backtrace=True)), summary(case.fail(robin.Kill()))] == [10, "Die"]
    assert 5 <= case.limited(raw(), robin.OverLimit()).delay <= 6.25
    assert [source for source, _ in case.reported] == [
        "backtrace_cleaner",
        "retry_in handler",
        "retry_backoff",
        "backtrace_cleaner",
        "retries_exhausted handler",
        "rate limit backoff",
    ]


def test_retry_backoff_has_the_last_word_but_for_a_job_that_names_its_wait():
    answers, told = [7, None, "soon"], []
    case = Case(
        retry_backoff=lambda count, error, job, wish: (
            told.append((count, str(error), job["jid"], wish)) or answers.pop(0)
        )
    )
    case.job.retry_in(lambda *_: 0)
    assert [case.fail(error).delay for error in (None, None, None, robin.Retry(wait=3))] == [7, 0, 0, 3]
    assert (told, case.reported[0][1].startswith("retry_backoff's answer must")) == ([(1, "no", "j", 0)] * 3, True)


@pytest.mark.parametrize(("most", "count"), [(2, 2), (True, 1000), (5000, 1000)])
def test_a_backtrace_keeps_its_last_lines_each_shortened(most, count):
    case = Case(backtrace_cleaner=lambda lines: [*range(2000), *lines, "x" * 2000])
    lines = payload.unpack_backtrace(json.loads(case.fail(backtrace=most).job)["error_backtrace"])
    assert (len(lines), lines[-2:]) == (count, ["ValueError: no", "x" * 997 + "..."])


@pytest.mark.parametrize(("waited", "least", "most"), [(-5, 1, 1.1), (10, 5, 5.5), (1000, 60, 66), (3598, 2, 2)])
def test_an_unknown_job_waits_half_as_long_again(waited, least, most):
    since = {"unknown_at": MS - waited * 1000}
    result = Case().unknown(raw(since))
    assert (json.loads(result.job), least <= result.delay <= most) == ({**JOB, **since}, True)


def test_an_unknown_job_is_stamped_and_dies_when_its_grace_is_over():
    case = Case()
    first = case.unknown(raw(), NOW)
    assert (json.loads(first.job), first.delay < 1.2) == ({**JOB, "unknown_at": MS}, True)
    dead = case.unknown(first.job, NOW + 3600)
    message = "Why. No process took it within unknown_job_grace (3600 s)."
    failed = {
        "error_class": "robin.UnknownJob",
        "error_message": message,
        "retry_count": 0,
        "failed_at": MS + 3_600_000,
    }
    assert (json.loads(dead.job), dead.payload, str(dead.error)) == ({**JOB, **failed}, {**JOB, **failed}, message)


@pytest.mark.parametrize(
    ("error", "count", "kind"),
    [
        (robin.MissingKey(), 18, outcome.RetryLater),
        (robin.MissingKey(), 19, outcome.Die),
        (robin.DecryptionError(), 0, outcome.Die),
    ],
)
def test_only_a_missing_key_earns_retries(error, count, kind):
    case = Case()
    with pytest.raises(CannotRun) as raised, keep_job_if_unreadable():
        raise error
    failure = Failure(None, case.options(dead="own"), case.fetched(raw({"retry_count": count})), error, NOW)
    result = case.policy.when_unreadable(failure, temporary=raised.value.temporary)
    job = json.loads(result.job)
    assert (type(result), result.error, job["retry_count"], job["dead"], job["queue"]) == (
        kind,
        error,
        count + 1,
        "own",
        "mail",
    )
    assert job["error_class"] == f"robin.{type(error).__name__}"
    assert result.payload == job if kind is outcome.Die else result.delay > 86_400


def test_a_job_over_a_limit_is_rescheduled_so_often():
    case = Case()

    def after(count, **details):
        return case.limited(raw({"limited_count": count}), robin.OverLimit(**details))

    assert json.loads(after("?").job) == {**JOB, "limited_count": 1}
    assert (100 <= after(19).delay <= 125, after(20), after(1, reschedule=1)) == (True, None, None)
    assert (30 <= after(0, retry_after="30").delay <= 37.5, 900 <= after(0, retry_after=900).delay <= 975) == (
        True,
        True,
    )
    assert (
        after(
            2, backoff=lambda count, error, job: count + job["limited_count"] + error.retry_after, retry_after=1
        ).delay
        == 7
    )


def test_a_backoff_function_can_not_bring_a_job_back_before_retry_after():
    assert Case().limited(raw(), robin.OverLimit(retry_after=3600, backoff=lambda *_: 1)).delay == 3600


@pytest.mark.parametrize("grouped", [False, True])
def test_a_job_with_no_reschedules_left_is_not_retried_before_retry_after(grouped):
    error = robin.OverLimit(retry_after="3600")
    assert Case().fail(ExceptionGroup("tasks", [ValueError(), error]) if grouped else error).delay == 3600


def test_a_handler_sees_typed_arguments_as_values_and_they_are_stored_as_they_were():
    case, seen, stored = Case(), [], [{"$tuple": [1, 2]}]
    case.job.retry_in(lambda count, error, job: seen.append((job["args"], job["jid"])))
    result = case.fail(fields={"class": "typed:job", "typed_args": True, "args": stored})
    assert (seen, json.loads(result.job)["args"]) == ([([(1, 2)], "j")], stored)


def test_the_backtrace_of_a_job_with_secret_arguments_has_no_messages():
    result = Case().fail(ValueError("hunter2"), encrypt=True)
    assert payload.unpack_backtrace(json.loads(result.job)["error_backtrace"]) == ["ValueError"]


@pytest.mark.parametrize(
    ("earlier", "count", "least", "most"), [(None, 1, 0.08, 0.12), ("9", 1, 0.08, 0.12), (319, 320, 240, 300)]
)
def test_a_job_that_meets_a_full_redis_waits_longer_each_time_and_uses_no_retry(earlier, count, least, most):
    result = Case().policy.when_redis_is_full({**JOB, "full_count": earlier})
    assert json.loads(result.job) == {**JOB, "full_count": count}
    assert least <= result.delay <= most


def test_a_job_stops_waiting_for_a_full_redis_after_about_a_day():
    assert Case().policy.when_redis_is_full({**JOB, "full_count": 320}) is None
