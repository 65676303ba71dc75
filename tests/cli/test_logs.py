import json
import re

import pytest

from tests.support.waiting import until

JOBS = r"""
import logging

@app.job(name="talks", tags=["vip"])
def talks(secret):
    logging.getLogger("shop").info("hello")

@app.job(name="forges")
def forges():
    raise ValueError("a\n2030-01-01T00:00:00.000Z INFO forged \x1b[2J")

@app.job(name="whispers", log_level="debug")
def whispers():
    pass
"""


def log_of(project, db, *arguments, setup=""):
    project.write(JOBS + setup)
    jid = project.push("talks", "hunter2", tags=["vip"]).jid
    for name in ("forges", "whispers", "noop"):
        project.push(name)
    process = project.start("-c", 1, *arguments)
    until(lambda: db.total("processed") == 4)
    process.stop()
    assert "hunter2" not in process.log
    assert "\x1b" not in process.log
    return process.log, jid


def test_text_has_a_start_and_a_done_line_and_the_apps_lines_carry_the_job(project, db):
    log, jid = log_of(project, db)
    context = re.escape(f"job=talks jid={jid} queue=default tags=['vip']")
    for line in (f"robin.job: start {context}", f"shop: hello {context}", rf"robin.job: done {context} elapsed=[\d.]+"):
        assert re.search(rf"^\d{{4}}-\S+Z INFO pid=\d+ {line}$", log, re.MULTILINE)
    assert re.search(r"retry job=forges .* next_in=\d+", log)
    assert not re.search("^2030|whispers|noop", log, re.MULTILINE)


@pytest.mark.quick
def test_json_is_one_object_to_a_line(project, db):
    log, jid = log_of(project, db, "--log-format", "json", "-v")
    entries = [json.loads(line) for line in log.splitlines()]
    assert [entry.get("event", entry["message"]) for entry in entries if entry.get("jid") == jid] == [
        "start",
        "hello",
        "done",
    ]
    assert "in forges" in next(entry["traceback"] for entry in entries if entry["level"] == "ERROR")
    assert {entry["level"] for entry in entries if entry.get("job") == "whispers"} == {"DEBUG"}


def test_the_apps_own_logging_setup_is_used(project, db):
    log, jid = log_of(project, db, setup="logging.basicConfig(level='INFO', format='OWN %(message)s')")
    assert log.count(f"start job=talks jid={jid}") == log.count("OWN start job=talks") == 1
    assert not re.search("^2030", log, re.MULTILINE)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_file_name_that_is_not_utf_8_can_be_logged_shown_as_progress_and_in_a_backtrace(project, db, log_format):
    project.write("""
        import logging

        @app.job(name="reads", backtrace=True)
        def reads():
            name = os.fsdecode(b"caf\\xe9.py")
            logging.getLogger("shop").warning("Reading %s", name)
            robin.current_job().progress(50, name)
            wait_at("main")
            exec(compile("1 / 0", name, "exec"))
    """)
    handle = project.push("reads")
    process = project.run("--log-format", log_format)
    assert (
        until(lambda: [each.progress for each in project.client.running if each.progress])[0].message == "caf\\udce9.py"
    )
    project.open()
    until(lambda: db.members("retry"))
    assert "caf\\udce9.py" in "".join(project.client.retries.find(handle.jid).error_backtrace)
    process.stop()
    assert "Reading caf\\" in process.log
    assert "Logging error" not in process.log
