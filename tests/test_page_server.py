"""The live page's server, on this machine's own addresses."""

import http.client
import json
import socket
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

pytest.importorskip("fastapi")
from viewers import Viewer
from websockets.exceptions import ConnectionClosed, InvalidStatus

import stemline as sl
from stemline.core.state import State
from stemline.forest.survey import View
from stemline.forest.trees import Tree
from stemline.views.live.door import Door, listen
from stemline.views.live.page import LivePage
from stemline.views.live.server import MOST_VIEWERS, serving
from stemline.views.live.surveyed import SurveyScenes


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def serve(stack):
    def start(host="127.0.0.1"):
        page, listener = LivePage("follow", "clip.mp4", is_camera=True), stack.enter_context(listen(host, 0))
        door = Door(host, listener)
        stack.enter_context(serving(page, door, listener))
        stack.callback(setattr, page, "ending", "over")
        return page, f"http://127.0.0.1:{listener.getsockname()[1]}/?{urlsplit(door.url).query}"

    return start


@pytest.fixture
def view(stack):
    return lambda url, **options: stack.enter_context(closing(Viewer(url, **options)))


def status(url, **headers):
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request("GET", f"{parts.path}?{parts.query}", headers=headers)
        return connection.getresponse().status


def show(page, level, described=None):
    def describe():
        if described is not None:
            described.append(level)
        return {"actions": ["follow"]}

    page.show(level, np.full((1080, 1920, 3), level, np.uint8), describe)


def test_loopback_needs_no_token_but_its_own_name_and_origin(serve, view):
    _, url = serve()
    assert "token" not in url
    assert [status(url, Host=name) for name in ("127.0.0.1:1", "localhost", "[::1]:80")] == [200] * 3
    assert [status(url, Host=name) for name in ("other.example", "127.0.0.1.other.example", "192.0.2.1")] == [403] * 3
    assert status(url, Origin="http://other.example") == 403 and status(url.replace("?", "docs?")) == 404
    for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
        with pytest.raises(InvalidStatus):
            view(url, origin=origin)
    port = urlsplit(url).port
    with pytest.raises(InvalidStatus):
        view(f"http://other.example:{port}/", sock=socket.create_connection(("127.0.0.1", port)))
    assert view(url, origin=f"http://127.0.0.1:{port}").message["command"] == "follow"


def test_any_other_address_needs_its_own_token_also_from_this_machine(serve, view):
    (_, url), (_, other) = serve("0.0.0.0"), serve("0.0.0.0")
    bare, token = url.split("?")
    assert len(token) >= len("token=") + 20
    assert [status(url, Host=name) for name in ("192.0.2.1:80", socket.gethostname(), "other.example")] == [
        200,
        200,
        403,
    ]
    for wrong in (bare, url[:-1], f"{bare}?token=%C3%A9", f"{bare}?{other.split('?')[1]}"):
        assert status(wrong) == 403
        with pytest.raises(InvalidStatus):
            view(wrong)
    assert view(url).message["source"] == "clip.mp4"


@pytest.mark.parametrize(
    "command", [("survey", "absent", "--out", "plot"), ("follow", __file__), ("count", "new.part", "absent")]
)
def test_a_port_in_use_is_told_before_the_recording_is_looked_at(stemline, command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        code, _, err = stemline(*command, "--serve", "--port", port)
    assert code == 1 and f"Port {port} is in use" in err and not any(tmp_path.iterdir())


@pytest.mark.parametrize("host", ["", "127.0.0.1:8080", "http://127.0.0.1"])
def test_a_host_that_is_no_address_is_refused(stemline, host):
    code, _, err = stemline("follow", __file__, "--serve", "--host", host)
    assert code == 1 and "no address of this machine" in err


def test_only_the_newest_picture_is_worked_on_and_only_for_a_viewer_who_is_ready(serve, view):
    (page, url), described = serve(), []
    for level in range(10):
        show(page, level, described)
    assert described == []
    viewer = view(url)
    for level in range(10, 100):
        show(page, level, described)
    with pytest.raises(TimeoutError):
        viewer.socket.recv(0.25)
    viewer.next()
    picture = cv2.imdecode(np.frombuffer(viewer.jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert described == [9, 99] and picture.shape == (540, 960, 3) and picture.mean() == pytest.approx(99, abs=1)


def test_a_box_belongs_to_the_picture_that_was_held(serve, view):
    page, url = serve()
    show(page, 1)
    viewer = view(url)
    show(page, 2)
    viewer.next(holds=True)
    viewer.next(action="follow", points=[30.2, 40, 10, 15], holds=True)
    (wish,) = page.wishes("follow")
    assert (wish.picture.frame, tuple(wish.box), page.oldest_frame()) == (1, (10, 15, 20, 25), 1)
    wish.grant("done")
    assert viewer.next()["answer"] == {"granted": True, "text": "done"}
    assert not viewer.ask("teach")["granted"] and not list(page.wishes("teach"))


def test_each_viewer_gets_the_whole_map_and_then_its_changes(serve, view):
    page, url = serve()
    page.map.put("tree 1", [1, 2])
    page.map.put("tree 2", [3, np.float32(4)])
    early = view(url)
    page.map.put("tree 1", None)
    assert early.next()["map"] == {"tree 1": None}
    assert early.map == view(url).map == {"tree 1": None, "tree 2": [3, 4]}


def test_a_bad_reply_or_one_viewer_too_many_ends_only_that_connection(serve, view):
    page, url = serve()
    bad = ["{", b"{}", " " * 2000 + "{}", '{"points": [1, 2, 3, NaN]}', json.dumps({"action": "teach", "path": "x"})]
    for reply in bad:
        viewer = view(url)
        viewer.socket.send(reply)
        with pytest.raises(ConnectionClosed):
            viewer.receive()
    while page.held:
        time.sleep(0.01)
    viewers = [view(url) for _ in range(MOST_VIEWERS)]
    with pytest.raises(ConnectionClosed, match="1013"):
        view(url)
    assert viewers[0].next()["ending"] is None


def test_a_double_leaves_the_map_and_a_brief_loss_is_warned_of_for_long_enough():
    page, merged = LivePage("survey", "walk", is_camera=True), {}
    scenes, survey = SurveyScenes(page, False, False), SimpleNamespace(final_id=lambda one: merged.get(one, one))

    def scene(time_s, state, ids=()):
        trees = [Tree(one, one, 2, 0, 30, 1, 3, "measured", "", 0.1, 1, 0) for one in ids]
        view = View(sl.Pose.identity(), [], state, bool(trees), trees)
        scenes.show(sl.Frame(np.zeros((48, 64), np.uint8), None, time_s), view, None, survey)
        return page.picture.scene

    assert scene(0, State.TRACKED, [1, 2])["figures"][0]["value"] == 2
    merged[2] = 1
    assert scene(1, State.TRACKED, [3])["figures"][0]["value"] == 2
    assert {key for key, item in page.map.since(0)[1].items() if item} == {"tree 1", "step 1", "tree 3"}
    states = {2: State.LOST, 3: State.TRACKED, 5: State.TRACKED}
    assert ["warning" in scene(*moment) for moment in states.items()] == [True, True, False]


def test_a_recording_is_held_to_its_own_times_and_a_camera_is_not(monkeypatch):
    clock = [100.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda duration_s: clock.append(clock.pop() + duration_s))
    for is_camera, full_speed, expected_s in ((False, False, 3.0), (True, False, 0), (False, True, 0)):
        page, began_s = LivePage("count", "belt", is_camera, full_speed), clock[0]
        for time_s in (5, 5.25, 6, 600):
            page.keep_pace(time_s)
        assert clock[0] - began_s == pytest.approx(expected_s)
