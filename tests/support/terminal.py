"""The installed dashboard in a pseudo-terminal."""

import os
import select
import subprocess
import time

from tests.support.home import USAGETOP


class Terminal:
    def __init__(self, spawn, *arguments, argv=None, env=None):
        import termios

        self.near, self.far = os.openpty()
        termios.tcsetwinsize(self.far, (24, 80))
        self.modes = termios.tcgetattr(self.far)
        self.written = b""
        argv, env = argv or [USAGETOP, *arguments], os.environ | {"TERM": "xterm-256color"} | (env or {})
        self.process = spawn(argv, stdin=self.far, stdout=self.far, stderr=self.far, env=env, start_new_session=True)

    def read(self):
        while select.select([self.near], [], [], 0.05)[0]:
            self.written += os.read(self.near, 1 << 16)

    def wait_for(self, text):
        end = time.monotonic() + 30
        while text.encode() not in self.written:
            assert time.monotonic() < end, self.written[-2000:]
            self.read()

    def press(self, keys):
        os.write(self.near, keys.encode())

    def exit_code(self):
        for _ in range(200):
            self.read()
            if self.process.poll() is not None:
                self.read()
                return self.process.returncode
        raise subprocess.TimeoutExpired(self.process.args, 10)

    def is_restored(self):
        import termios

        left_its_screen = self.written.rfind(b"\x1b[?1049l") > self.written.rfind(b"\x1b[?1049h")
        return left_its_screen and termios.tcgetattr(self.far) == self.modes
