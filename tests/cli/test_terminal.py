"""The commands in a real terminal."""

import pytest

import robin
from tests.support.waiting import until


def test_top_shows_each_view_and_survives_a_resize_and_an_outage(project, terminal, own_redis):
    redis = own_redis()
    project.env["ROBIN_REDIS_URL"], project.client = redis.url, robin.Robin(redis.url)
    project.write("""
        @app.job(name="export")
        def export():
            robin.current_job().progress(40, "4 of 10 \\x1b[2J[red]")
            wait_at("main")
    """)
    swarm = project.swarm(2, "-q", "default")
    project.push("export")
    for number in range(40):
        project.push("noop", queue=f"tenant{number:02}")
    terminal.run("top --interval 0.2")
    terminal.shows("Enqueued 40", "tenant00", "no process works it", "1-23 of 41")
    terminal.tmux("send-keys", "Down", "j")
    terminal.shows("3-25 of 41")
    terminal.tmux("send-keys", "2")
    terminal.shows(f":{swarm.pid}", "swarm of 2", "leader")
    terminal.tmux("send-keys", "Tab")
    terminal.shows("export", "████░░░░░░ 40% 4 of 10 \\x1b[2J[red]")
    for width, height in ((20, 3), (100, 12)):
        terminal.tmux("resize-window", "-x", width, "-y", height)
        terminal.shows("robin top")
    redis.stop(save=True)
    terminal.shows("out of date", "export")
    redis.start()
    terminal.tmux("send-keys", "r")
    until(lambda: terminal.shows("export") or "out of date" not in terminal.screen)
    terminal.tmux("send-keys", "q")
    terminal.shows("status 0")
    assert project.call("top").status == 2


@pytest.mark.parametrize(("answer", "ending", "left"), [("n", "status 1", 3), ("y", "Deleted 3 jobs", 0)])
def test_mass_deletion_asks_first(project, terminal, db, answer, ending, left):
    project.push_each("noop", range(3))
    terminal.run("queue clear default")
    terminal.shows('Delete all 3 jobs in the queue "default"? [y/N]')
    terminal.tmux("send-keys", answer, "Enter")
    terminal.shows(ending)
    assert len(db.queued()) == left
