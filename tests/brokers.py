"""A real Mosquitto on loopback, and a subscriber that misses nothing."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

from paho.mqtt import client as paho

MOSQUITTO = shutil.which("mosquitto", path=os.environ.get("PATH", "") + os.pathsep + "/usr/sbin")


def wait_until(holds, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := holds()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Mosquitto:
    """`settings` apply at `port`. Anyone may listen in at `open_port`. Sessions outlast a restart."""

    def __init__(self, folder, *settings):
        self.port, self.open_port, self._config = free_port(), free_port(), folder / "mosquitto.conf"
        self.url = f"mqtt://127.0.0.1:{self.port}/line"
        lines = [
            "per_listener_settings true",
            f"user {getpass.getuser()}",
            f"persistence true\npersistence_location {folder}/\nmax_queued_messages 0\nset_tcp_nodelay true",
            f"listener {self.open_port} 127.0.0.1\nallow_anonymous true",
            f"listener {self.port} 127.0.0.1",
            *(settings or ["allow_anonymous true"]),
        ]
        self._config.write_text("\n".join(lines) + "\n")
        self.start()

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self._config], stderr=subprocess.DEVNULL)
        wait_until(self._listens)

    def close(self):
        self.process.terminate()
        self.process.wait()

    def _listens(self):
        assert self.process.poll() is None, "Mosquitto did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


class Subscriber:
    def __init__(self, broker, name="subscriber"):
        self.messages, subscribed = [], []
        self._client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, name, clean_session=False)
        client.on_message = lambda _client, _data, message: self.messages.append(message)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.reconnect_delay_set(0.05, 0.2)
        client.connect("127.0.0.1", broker.open_port)
        client.subscribe("line/#", qos=1)
        client.loop_start()
        wait_until(lambda: subscribed)

    def heard(self, subtopic="events"):
        return [json.loads(message.payload) for message in self.messages if message.topic == f"line/{subtopic}"]

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()
