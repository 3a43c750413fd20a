"""The options of the commands that can show a live page."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stemline.cli.terminal import complain
from stemline.core.errors import StemlineError
from stemline.io.addresses import hide_logins, is_live, without_login

if TYPE_CHECKING:
    from stemline.views.live.page import LivePage

HOST, PORT = "127.0.0.1", 8765


def _option(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Live page", **more)


Serve = Annotated[bool, _option("Show the run in a browser.", "--serve")]
Host = Annotated[str, _option("The page's address. 0.0.0.0 lets in a tablet, with a token.", metavar="ADDRESS")]
Port = Annotated[int, _option("The page's port; 0 takes a free one.", min=0, max=65535)]
FullSpeed = Annotated[bool, _option("With --serve, do not hold a recording to its own pace.", "--full-speed")]


@contextmanager
def live_page(
    command: str, recording: str, serve: bool, host: str, port: int, full_speed: bool
) -> Iterator["LivePage | None"]:
    """The page is up before any work, and says at the end how the run went."""
    if not serve:
        if (host, port) != (HOST, PORT):
            complain("note", "--host and --port are the live page's. Add --serve to show it.")
        yield None
        return
    from stemline.core.extras import require_extra

    for module in ("fastapi", "uvicorn", "websockets"):
        require_extra(module, "serve", "--serve")
    from stemline.views.live.door import Door, listen

    with listen(host, port) as listener:
        from stemline.views.live.page import LivePage
        from stemline.views.live.server import serving

        is_camera, door = is_live(recording), Door(host, listener)
        page = LivePage(command, without_login(recording) if is_camera else Path(recording).name, is_camera, full_speed)
        with serving(page, door, listener):
            complain("page", door.url)
            if door.is_everywhere:
                complain("note", "Where that name is not known, put this machine's IP address in its place.")
            if not (is_camera or full_speed):
                complain("note", "The recording plays at its own pace. --full-speed does not wait.")
            ending = "It was cut short."
            try:
                yield page
                ending = page.farewell
            except StemlineError as error:
                ending = str(error)
                raise
            finally:
                page.ending = hide_logins(ending, sys.argv)
