"""A command at a pseudo-terminal, with a person typing."""

import os
import pty
import re
import signal
import subprocess
import threading
from contextlib import suppress

from tests.support.processes import DURE, environment
from tests.support.waiting import until


class Terminal:
    def __init__(self, settings, *arguments):
        # A shell's background job ignores Ctrl-C, and the command would inherit that.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self._master, slave = pty.openpty()
        self.raw = b""
        self.popen = subprocess.Popen(
            [*DURE, *map(str, arguments)],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=environment(settings, TERM="xterm", COLUMNS=100, LINES=30),
        )
        os.close(slave)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.popen.kill()
        self.popen.wait()
        self._reader.join()
        os.close(self._master)

    def _read(self):
        with suppress(OSError):
            while data := os.read(self._master, 65_536):
                self.raw += data

    @property
    def text(self):
        """All that it has printed, without colours and cursor movements."""
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self.raw.decode(errors="replace"))

    async def shows(self, text):
        try:
            await until(lambda: text in self.text, 30)
        except TimeoutError:
            raise AssertionError(f"{text!r} is not in:\n{self.text[-2000:]}") from None

    def type(self, line):
        os.write(self._master, f"{line}\n".encode())

    async def exit_code(self):
        await until(lambda: self.popen.poll() is not None and not self._reader.is_alive())
        return self.popen.returncode
