"""The `stemline` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from itertools import takewhile
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from stemline.cli.options import Command
from stemline.cli.settings import COMMON_FLAGS, with_common_options
from stemline.cli.terminal import announce_compiling, complain, print_any_name
from stemline.core.errors import StemlineError
from stemline.io.addresses import hide_logins

# Each is a module here, with a function of its name or with an `app` of subcommands, and perhaps its own `Parser`.
PANELS = {
    "Forest": ("calibrate", "survey", "recompute", "join", "stand", "thin", "measure", "detect", "depth", "train"),
    "Line": ("teach", "locate", "count", "totals", "follow"),
    "Both": ("demo", "inspect", "report", "batch", "score", "simulate", "settings"),
}
COMMANDS = {name: panel for panel, names in PANELS.items() for name in names}
EPILOG = "New here? Run `stemline demo`, or `stemline demo line`."


class _Discreet(TyperGroup):
    """The parser's own errors quote the words that it could not place, and one may be a camera's URL."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:  # their class is private to Typer
            if hasattr(error, "message") and hasattr(error, "exit_code"):
                error.message = hide_logins(error.message, sys.argv)
            raise


def all_commands() -> list[Command]:
    return [command for name in COMMANDS for command in _commands_of(name)]


def _commands_of(name: str) -> list[Command]:
    module = import_module(f"stemline.cli.{name}")
    return (
        [one.callback for one in module.app.registered_commands] if hasattr(module, "app") else [getattr(module, name)]
    )


def _build(names: Iterable[str]) -> typer.Typer:
    app = typer.Typer(
        cls=_Discreet, no_args_is_help=True, pretty_exceptions_enable=False, callback=_stemline, epilog=EPILOG
    )
    for name in names:
        module = import_module(f"stemline.cli.{name}")
        group = app
        if hasattr(module, "app"):
            group = typer.Typer(no_args_is_help=True, help=module.app.info.help)
            app.add_typer(group, name=name, rich_help_panel=COMMANDS[name])
        for command in _commands_of(name):
            panel = COMMANDS[name] if group is app else None
            group.command(cls=getattr(module, "Parser", None), rich_help_panel=panel)(with_common_options(command))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("stemline"))
        raise typer.Exit


def _stemline(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Find and map tree stems, follow objects, and locate and count parts, with an ordinary camera."""
    announce_compiling()


def _flags_last(words: list[str]) -> list[str]:
    """`stemline --quiet survey` is `stemline survey --quiet`."""
    first = len([*takewhile(COMMON_FLAGS.__contains__, words)])
    end = words.index("--") if "--" in words else len(words)
    return [*words[first:end], *words[:first], *words[end:]]


def _spare_idle_work() -> None:
    """Together, a third of a short run's time."""
    gc.set_threshold(50_000)  # importing makes many objects and no garbage
    atexit.register(gc.freeze)  # and none need be looked for as the process ends
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its threads spin for a while after every task
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or it reads every installed package's metadata


def main() -> None:
    _spare_idle_work()
    print_any_name()
    sys.argv[1:] = _flags_last(sys.argv[1:])
    if len(sys.argv) == 3 and sys.argv[1] in ("--install-completion", "--show-completion"):
        os.environ["_TYPER_COMPLETE_TEST_DISABLE_SHELL_DETECTION"] = "1"  # or Typer ignores the shell that is named
    try:
        _build([name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS)()
    except StemlineError as error:
        complain("error", str(error))
        sys.exit(1)
    except ImportError as error:
        if error.name != "cv2":
            raise
        from stemline.core.extras import OUR_OPENCV, reinstall_command

        mend = reinstall_command(OUR_OPENCV)
        complain("error", f"OpenCV cannot be loaded ({error}). Its wheels overwrite each other. Run: {mend}")
        sys.exit(1)
    except UnicodeEncodeError as error:
        if error.encoding != "utf-8":
            raise
        complain("error", f"The name {error.object[:200]!a} is not UTF-8. Rename that file or folder.")
        sys.exit(1)
    except OSError as error:
        complain("error", f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
        sys.exit(1)
