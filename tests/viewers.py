"""A command with --serve in a process of its own, and a viewer of its page that needs no browser."""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

from websockets.sync.client import connect


class Served:
    def __init__(self, *arguments, **options):
        command = [sys.executable, "-m", "stemline", *map(str, arguments), "--serve", "--port", "0"]
        self._out = tempfile.TemporaryFile("w+")  # noqa: SIM115, as a pipe would fill up
        self.process = subprocess.Popen(command, stdout=self._out, stderr=subprocess.PIPE, text=True, **options)
        self.told = ""
        while not (found := re.search(r"^page: (http\S+)", self.told, re.MULTILINE)):
            line = self.process.stderr.readline()
            assert line, self.told
            self.told += line
        self.url = found[1]

    def end(self, signal=None):
        """Gives the exit code and the lines of stdout."""
        if signal:
            self.process.send_signal(signal)
        self.process.wait(120)
        self.told += self.process.stderr.read()
        self._out.seek(0)
        return self.process.returncode, self._out.read().splitlines()

    def close(self):
        with self.process, self._out:
            self.process.kill()


class Viewer:
    """`message` is the last one, `jpeg` the last picture, and `shown` its number."""

    def __init__(self, url, **options):
        home, _, query = url.replace("http", "ws", 1).partition("?")
        stack = ExitStack()
        self.socket = stack.enter_context(connect(f"{home}live?{query}", proxy=None, max_size=None, **options))
        self.close, self.shown, self.jpeg, self.map = stack.close, None, None, {}
        self.receive()

    def receive(self):
        data = self.socket.recv(120)
        end = 4 + int.from_bytes(data[:4])
        self.message = json.loads(data[4:end])
        self.map |= self.message["map"]
        if data[end:]:
            self.shown, self.jpeg = self.message["number"], data[end:]
        return self.message

    def next(self, **reply):
        self.socket.send(json.dumps({"shown": self.shown, **reply}))
        return self.receive()

    def until(self, is_wanted, **reply):
        deadline_s = time.monotonic() + 120
        while not is_wanted(self.message):
            assert time.monotonic() < deadline_s, self.message
            self.next(**reply)
        return self.message

    def ask(self, action, **wish):
        self.next(action=action, holds=True, **wish)
        return self.until(lambda message: "answer" in message, holds=True)["answer"]
