"""Real servers on loopback, and waiting for what they do."""

import socket
import subprocess
import time
from contextlib import suppress


def wait_until(holds, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := holds()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class LocalServer:
    """Runs `program` on a file of these `lines`, and waits until it listens at `port`. It can be started again."""

    def __init__(self, program, config, lines, port):
        self.port, self._command, self._folder = port, [*program, config], config.parent
        config.write_text("\n".join(lines) + "\n")
        self.start()

    def start(self):
        quiet = subprocess.DEVNULL
        self.process = subprocess.Popen(self._command, cwd=self._folder, stdout=quiet, stderr=quiet)
        wait_until(self._listens)

    def close(self):
        self.process.terminate()
        self.process.wait()

    def _listens(self):
        assert self.process.poll() is None, f"{self._command[0]} did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
