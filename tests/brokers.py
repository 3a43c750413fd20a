"""A real Mosquitto on loopback, and a subscriber that misses nothing."""

import getpass
import json
import os
import shutil

from paho.mqtt import client as paho
from servers import LocalServer, free_port, wait_until

MOSQUITTO = shutil.which("mosquitto", path=os.environ.get("PATH", "") + os.pathsep + "/usr/sbin")


class Mosquitto(LocalServer):
    """`settings` apply at `port`. Anyone may listen in at `open_port`. Sessions outlast a restart."""

    def __init__(self, folder, *settings):
        port, self.open_port = free_port(), free_port()
        self.url = f"mqtt://127.0.0.1:{port}/line"
        lines = [
            "per_listener_settings true",
            f"user {getpass.getuser()}",
            f"persistence true\npersistence_location {folder}/\nmax_queued_messages 0\nset_tcp_nodelay true",
            f"listener {self.open_port} 127.0.0.1\nallow_anonymous true",
            f"listener {port} 127.0.0.1",
            *(settings or ["allow_anonymous true"]),
        ]
        super().__init__([MOSQUITTO, "-c"], folder / "mosquitto.conf", lines, port)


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
