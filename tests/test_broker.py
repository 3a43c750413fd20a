import json
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import pytest
from brokers import MOSQUITTO, Mosquitto, Subscriber, free_port, wait_until

from stemline.core.errors import InputError, MissingExtra
from stemline.io import broker
from stemline.io.broker import MemoryOutbox, Publisher, broker_address
from stemline.io.count_log import CountLog, Stretch
from stemline.jobs.count_reporter import Reporter

SECRET = "s3cr3t/p@ss"


@pytest.fixture
def serve(tmp_path):
    if not MOSQUITTO:
        pytest.skip("Mosquitto is absent")
    with ExitStack() as stack:

        def start(*settings):
            server = stack.enter_context(closing(Mosquitto(tmp_path, *settings)))
            return server, stack.enter_context(closing(Subscriber(server)))

        yield start


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, and the certificates that it gave to localhost and to a client."""
    folder = tmp_path_factory.mktemp("keys")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost"
    for name, more in {"ca": "-addext keyUsage=keyCertSign", "server": signed, "client": signed}.items():
        request = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} {more}"
        command = [*request.split(), "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


def send(address, events=3, log=None):
    """Gives what was told, and whether the run would fail."""
    told = []
    reporter = Reporter(lambda _: None, lambda *words: told.append(": ".join(words)), log, address)
    for _ in range(events):
        reporter.add("count", 1.8e9)
    reporter.add("summary", 1.8e9)
    reporter.flush(Stretch("camera", {}), "stopped")
    reporter.close(lambda: False)
    return told, reporter.has_failed


def numbers(subscriber, expected):
    wait_until(lambda: len(subscriber.heard()) >= expected)
    return [event["seq"] for event in subscriber.heard()]


def test_events_arrive_in_order_at_qos_1_and_the_status_is_retained(serve):
    server, subscriber = serve()
    assert send(broker_address(server.url), 499) == ([], False)
    assert numbers(subscriber, 500) == list(range(1, 501))
    assert {message.qos for message in subscriber.messages} == {1}
    with closing(Subscriber(server, "latecomer")) as latecomer:
        assert wait_until(lambda: latecomer.heard("status"))[0]["state"] == "stopped"
        assert not latecomer.heard()


def test_events_wait_out_an_outage_which_is_told_once(serve):
    server, subscriber = serve()
    server.close()
    outbox, told = MemoryOutbox(), []
    for seq in range(50):
        outbox.add(seq, json.dumps({"seq": seq}))
    publisher = Publisher(broker_address(server.url), outbox, "counter", {}, lambda kind, _: told.append(kind))
    wait_until(lambda: told)
    server.start()
    publisher.close(lambda: False)
    assert numbers(subscriber, 50) == list(range(50))
    assert told == ["warning", "note"]


def test_the_log_keeps_events_for_the_next_run_and_sends_them_once(serve, tmp_path, monkeypatch):
    server, subscriber = serve()
    with closing(CountLog(tmp_path / "log.db")) as log, monkeypatch.context() as patch:
        patch.setattr(broker, "PATIENCE_S", 0.2)
        told, failed = send(broker_address(f"mqtt://127.0.0.1:{free_port()}"), log=log)
        assert not failed and "4 events wait" in told[-1]
    for _ in range(2):
        with closing(CountLog(tmp_path / "log.db")) as log:
            assert send(broker_address(server.url), log=log) == ([], False)
    assert numbers(subscriber, 12) == list(range(1, 13))


def test_without_a_log_a_silent_broker_costs_bounded_memory_and_the_loss_is_told(monkeypatch):
    monkeypatch.setattr(broker, "MOST_WAITING", 10)
    monkeypatch.setattr(broker, "PATIENCE_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        told, failed = send(broker_address(f"127.0.0.1:{silent.getsockname()[1]}"), 24)
    assert failed and "oldest are lost" in told[0] and "25 events did not reach" in told[-1]


@pytest.mark.parametrize("password", [SECRET, SECRET + "x", None])
def test_the_login_comes_from_the_environment(serve, tmp_path, monkeypatch, password):
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "line", SECRET], check=True)
    server, subscriber = serve(f"password_file {tmp_path / 'users'}")
    if password:
        monkeypatch.setenv(broker.USERNAME, "line")
        monkeypatch.setenv(broker.PASSWORD, password)
    with closing(CountLog(tmp_path / "log.db")) as log:
        told, failed = send(broker_address(server.url), log=log)
        assert log.backlog() == (0 if password == SECRET else 4)
    if password == SECRET:
        assert (told, failed, numbers(subscriber, 4)) == ([], False, [1, 2, 3, 4])
    else:
        assert failed and len(told) == 2 and "refused the login" in told[0] and SECRET not in told[0]


@pytest.mark.parametrize(("allowed", "refused", "unsent"), [("status", "events", 4), ("events", "status", 0)])
def test_a_topic_that_the_access_list_refuses_is_named(serve, tmp_path, allowed, refused, unsent):
    (tmp_path / "acl").write_text(f"topic write line/{allowed}\n")
    server, _ = serve("allow_anonymous true", f"acl_file {tmp_path / 'acl'}")
    with closing(CountLog(tmp_path / "log.db")) as log:
        told, failed = send(broker_address(server.url), log=log)
        assert failed and f"refused to publish to line/{refused}" in told[0] and log.backlog() == unsent
        assert len(told) == 1 + bool(unsent)


def test_tls_checks_both_sides(serve, keys):
    ca, cert, key = keys / "ca.pem", keys / "client.pem", keys / "client.key"
    server, subscriber = serve(
        f"allow_anonymous true\ncafile {ca}\ncertfile {keys}/server.pem\nkeyfile {keys}/server.key",
        "require_certificate true",
    )
    for host, files, cause in [
        ("localhost", (None, cert, key), "cannot be trusted"),
        ("127.0.0.1", (ca, cert, key), "mismatch"),
        ("localhost", (ca,), "client certificate"),
    ]:
        told, failed = send(broker_address(f"mqtts://{host}:{server.port}/line", *files))
        assert failed and told[0].startswith("error") and cause in told[0]
    assert send(broker_address(f"mqtts://localhost:{server.port}/line", ca, cert, key)) == ([], False)
    assert numbers(subscriber, 4) == [1, 2, 3, 4]
    for files, cause in [((key,), "no certificate"), ((ca, cert, keys / "ca.key"), "and its key")]:
        with pytest.raises(InputError, match=cause):
            broker_address("mqtts://localhost", *files)


def test_a_broker_that_lacks_mqtt_5_is_asked_in_3_1_1():
    levels = []

    def answer(server):
        for code in (1, 5):  # "unacceptable protocol version", then "not authorised"
            with server.accept()[0] as connection:
                levels.append(connection.recv(1000).partition(b"MQTT")[2][0])
                connection.sendall(bytes([0x20, 2, 0, code]))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=(server,), daemon=True).start()
        told, _ = send(broker_address(f"127.0.0.1:{server.getsockname()[1]}"))
    assert levels == [5, 4] and "refused the login" in told[0]


@pytest.mark.parametrize(
    "url",
    [
        f"mqtt://me:{SECRET}@localhost",
        "me:s3cr3t@localhost",
        "mqtt://localhost?password=s3cr3t",
        "mqtt://me:s3cr3t",
        "http://localhost/s3cr3t",
        "mqtt://[s3cr3t",
        "mqtt://localhost/s3cr3t/#",
        "mqtt://localhost/+/s3cr3t",
        "mqtt://s3cr3t..localhost",
        "",
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="URL") as caught:
        broker_address(url)
    assert "s3cr3t" not in str(caught.value)


def test_a_url_gives_port_topic_and_tls(keys):
    assert broker_address("MQTT://localhost/hall 2/belt/") == ("localhost", 1883, "hall 2/belt", None)
    secure = broker_address("mqtts://[::1]")
    assert (str(secure), secure.tls.check_hostname) == ("[::1]:8883", True)
    assert secure.topic == f"stemline/{socket.gethostname()}"
    with pytest.raises(InputError, match="not encrypted"):
        broker_address("mqtt://localhost", keys / "ca.pem")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "paho.mqtt", None)
    with pytest.raises(MissingExtra, match=r"pip install .*\[mqtt\]"):
        broker_address("mqtt://localhost")
