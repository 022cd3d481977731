"""The installed dashboard in a pseudo-terminal."""

import os
import select
import signal
import subprocess
import time

from tests.support.home import USAGETOP


def heed_signals():
    """Run in a child: under `nohup` or `&` it would inherit that these are ignored."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)


class Terminal:
    def __init__(self, spawn, *arguments, argv=None, env=None, controlling=False):
        import fcntl
        import termios

        def prepare():
            heed_signals()
            if controlling:
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        self.near, self.far = os.openpty()
        termios.tcsetwinsize(self.far, (24, 80))
        self.modes = termios.tcgetattr(self.far)
        self.written = b""
        argv, env = argv or [USAGETOP, *arguments], os.environ | {"TERM": "xterm-256color"} | (env or {})
        streams = {"stdin": self.far, "stdout": self.far, "stderr": self.far}
        self.process = spawn(argv, env=env, start_new_session=True, preexec_fn=prepare, **streams)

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

    def answer(self, keys, expected):
        """Presses the keys, and waits for that text to be written anew."""
        self.read()
        self.written = b""
        self.press(keys)
        self.wait_for(expected)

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
