"""Serves a LivePage from a thread of its own: one document, and one WebSocket for each viewer.

A viewer answers each message before it gets the next, so nothing queues for a slow one, and each gets the newest
picture. A message is the length of a JSON text in four bytes, that text, and any JPEG.
"""

import asyncio
import base64
import hashlib
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import Annotated, Literal

import uvicorn
from fastapi import FastAPI, Request, WebSocket, WebSocketDisconnect
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json

from stemline.core.frame import size_of
from stemline.views.live.door import Door
from stemline.views.live.page import LivePage, Picture, Wish

MOST_VIEWERS, LONGEST_REPLY_BYTES = 8, 1024
RATE_HZ, POLL_S, HEARTBEAT_S = 15, 0.01, 0.2
PATIENCE_S = 20.0  # for a viewer's reply; then its place is free again
PARTING_S = 1.0
BAD_REPLY, TOO_MANY = 1008, 1013  # codes with which a WebSocket is closed

Place = Annotated[float, Field(ge=0, le=2**16)]


class Reply(BaseModel):
    """`shown` is the number of the picture on the viewer's screen, which stays there while it `holds`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    shown: int | None = None
    holds: bool = False
    action: Literal["follow", "drop", "teach", "gate"] | None = None
    points: tuple[Place, Place, Place, Place] = (0, 0, 0, 0)
    object_id: int = Field(default=0, ge=0, lt=2**31)


@contextmanager
def serving(page: LivePage, door: Door, listener: socket.socket) -> Iterator[None]:
    """Set the page's `ending` before the block ends, and its viewers are told."""
    config = uvicorn.Config(
        _app(page, door),
        log_config=None,
        log_level="critical",  # its lines would show the token
        lifespan="off",
        proxy_headers=False,
        ws_max_size=LONGEST_REPLY_BYTES,
        ws_per_message_deflate=False,
    )
    config.load()
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="stemline-page", daemon=True)
    thread.start()
    try:
        yield
    finally:
        deadline_s = time.monotonic() + PARTING_S
        while page.held and time.monotonic() < deadline_s:
            time.sleep(POLL_S)
        server.should_exit = server.force_exit = True
        thread.join(PARTING_S)


def _app(page: LivePage, door: Door) -> FastAPI:
    app, (document, headers) = FastAPI(openapi_url=None), _document()

    @app.get("/")
    async def home(request: Request) -> Response:
        if refusal := door.refusal(request.headers, request.query_params):
            return PlainTextResponse(refusal, 403)
        return HTMLResponse(document, headers=headers)

    @app.websocket("/live")
    async def live(viewer: WebSocket) -> None:
        if door.refusal(viewer.headers, viewer.query_params):
            return await viewer.close()
        with suppress(WebSocketDisconnect):
            await viewer.accept()
            if len(page.held) >= MOST_VIEWERS:
                return await viewer.close(TOO_MANY)
            page.held[viewer] = []
            try:
                await _feed(page, viewer)
            except (ValidationError, KeyError, TimeoutError):  # KeyError: bytes in place of text
                await viewer.close(BAD_REPLY)
            finally:
                del page.held[viewer]

    return app


async def _feed(page: LivePage, viewer: WebSocket) -> None:
    reply, revision, sent_s = Reply(), 0, 0.0
    shown: Picture | None = None
    wish: Wish | None = None
    while True:
        await asyncio.sleep(sent_s + 1 / RATE_HZ - time.monotonic())
        while (reply.holds or page.picture is shown) and time.monotonic() < sent_s + HEARTBEAT_S:
            await asyncio.sleep(POLL_S)
        message, picture, sent_s = page.status(), page.picture, time.monotonic()
        is_new = picture is not shown and (not reply.holds or message["ending"])
        held = page.held[viewer] = [one for one in (shown, picture if is_new else None) if one]
        revision, message["map"] = page.map.since(revision)
        if picture:
            message |= {"number": picture.number, "size": size_of(picture.image), "scene": picture.scene}
        if wish and wish.answer:
            message["answer"], wish = wish.answer, None
        text = to_json(message, inf_nan_mode="null", fallback=lambda value: value.tolist())
        async with asyncio.timeout(PATIENCE_S):
            await viewer.send_bytes(len(text).to_bytes(4) + text + (picture.jpeg if picture and is_new else b""))
            if message["ending"]:
                return await viewer.close()
            reply = Reply.model_validate_json(await viewer.receive_text())
        shown = next((one for one in held if one.number == reply.shown), None)
        if reply.action and picture and not wish:
            wish = Wish(reply.action, reply.points, reply.object_id, shown or picture)
            if shown and reply.action in shown.scene.get("actions", ()):
                page.ask(wish)
            else:
                wish.refuse("That cannot be done on this picture. Try again.")


def _document() -> tuple[str, dict[str, str]]:
    """The page in one piece, and headers by which a browser runs no other script and frames it nowhere."""
    html, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    style_hash, script_hash = (
        base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (style, script)
    )
    policy = (
        f"default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; "
        "connect-src 'self'; img-src data:; frame-ancestors 'none'"
    )
    html = html.replace("</style>", f"{style}</style>").replace("</script>", f"{script}</script>")
    return html, {"Content-Security-Policy": policy, "Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}
