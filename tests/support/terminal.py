"""A real terminal."""

import subprocess

from tests.support.project import ROBIN
from tests.support.waiting import PATIENCE, until


class Terminal:
    def __init__(self, folder, env):
        self._command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/tmux"]
        self._env = env
        env.update(LINES="24", COLUMNS="80")

    def tmux(self, *arguments):
        return subprocess.run(
            [*self._command, *map(str, arguments)], env=self._env, capture_output=True, text=True
        ).stdout

    def run(self, line, program=ROBIN):
        self.tmux("new-session", "-d", "-x", 120, "-y", 30, "sh", "-c", f'{program} {line}; echo "status $?"; cat')

    def shows(self, *texts, within=PATIENCE):
        def screen():
            self.screen = self.tmux("capture-pane", "-p")
            return all(text in self.screen for text in texts)

        until(screen, within)
