"""A short, seeded run of the fault suite, and proof that its checks can fail."""

import pytest

from chaos import trial


@pytest.mark.timeout(300)
@pytest.mark.parametrize(("topology", "faults"), [("standalone", 10), ("sentinel", 3), ("cluster", 4)])
@pytest.mark.usefixtures("without_coverage")
@pytest.mark.slow
def test_nothing_is_lost_through_faults(tmp_path, topology, faults):
    report = trial.run(topology, tmp_path, jobs=1000 * faults, faults=faults, seed=1)
    assert (report.problems, report.faults.total()) == ([], faults)


BROKEN = """
from chaos.app import app
from robin.model.outcome import DONE, PushBack
from robin.worker.fetch.fetcher import Fetcher
from robin.worker.execute.executor import Executor

complete, run = Fetcher.complete, Executor.run
# Some jobs go back to their queue once they have run, and some are acknowledged without running.
Fetcher.complete = lambda self, id_, result: complete(self, id_, PushBack() if b"11:" in id_ else result)
Executor.run = lambda self, runner, id_, *job: DONE if b"3:" in id_ else run(self, runner, id_, *job)
"""


@pytest.mark.timeout(300)
@pytest.mark.slow
def test_the_checks_find_a_broken_acknowledgement(tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    report = trial.run("standalone", tmp_path, jobs=3000, faults=0, seed=1, app=str(tmp_path / "broken.py"))
    assert {"lost", "extra", "callback", "left over"} <= {problem.partition(":")[0] for problem in report.problems}
