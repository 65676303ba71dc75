"""Under `make coverage`, a process that a test has finished with is asked to save its counts before it is killed."""

import os
import signal


def save_and_die(*_):
    import coverage

    if measuring := coverage.Coverage.current():
        measuring.save()
    os.kill(os.getpid(), signal.SIGKILL)


signal.signal(signal.SIGRTMAX, save_and_die)
