import os
import weakref

from robin.system.fork_safety import PerProcess


class Value:
    pass


def test_a_fork_gets_its_own_value_and_does_not_collect_its_parents(without_coverage):
    values = PerProcess(Value)
    parents = weakref.ref(values.get())
    if (pid := os.fork()) == 0:
        own = values.get()
        os._exit(0 if own is values.get() and parents() not in (own, None) else 1)
    assert (os.waitpid(pid, 0)[1], values.get()) == (0, parents())
