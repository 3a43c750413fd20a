"""The options of every command, and `stemline settings`, which prints a file to start from."""

import inspect
import textwrap
from collections.abc import Iterator
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from stemline.cli.options import FORMAT_VERSION, ONE_RUN_ONLY, Command, options_of, settings_in_use, table_of
from stemline.cli.terminal import Stdout, complain, in_manner, manner, print_result
from stemline.core.errors import InputError
from stemline.core.names import suggestion

COMMON_FLAGS = ("--json", "--quiet", "-q")


def settings(
    commands: Annotated[list[str] | None, typer.Argument(help="Such as survey. By default, all of them.")] = None,
) -> None:
    """Print every setting with its meaning, unit and default, as a TOML file for --settings."""
    from stemline.cli import all_commands

    known = [command for command in all_commands() if _names(command)]
    words = {word for command in known for word in table_of(command)}
    for name in commands or ():
        if name not in words:
            raise InputError(f"{name} is no command with settings. {suggestion(name, words)}")
    chosen = [command for command in known if not commands or {*commands} & {*table_of(command)}]
    if manner.as_json:
        return print_result("", {".".join(table_of(command)): _defaults(command) for command in chosen})
    lines = ["# For --settings. The command line beats this file, and paths start at its folder."]
    lines += [f"format_version = {FORMAT_VERSION}"]
    for command in chosen:
        lines += _table(command)
    Stdout().show("\n".join(lines) + "\n")


def with_common_options(command: Command) -> Command:
    """With `--quiet`, `--json`, `--settings`, and a `--no-` form of each flag, to undo what the file turns on."""
    options = options_of(command)
    notes: list[str] = []  # the file is read before --quiet is

    def load(context: typer.Context, path: Path | None) -> None:
        if path is not None and not context.resilient_parsing:
            from stemline.cli.settings_file import SettingsFile

            table = table_of(command)
            context.default_map = SettingsFile(path, table).values(table, notes.append)

    added: dict[str, tuple[Any, Any]] = {}
    if _names(command):
        text = "A TOML file of these options. `stemline settings` prints one."
        file = typer.Option(None, "--settings", help=text, metavar="FILE", is_eager=True, callback=load)
        added["settings_file"] = (Path | None, file)
    if "json" not in options:
        added["as_json"] = (bool, typer.Option(False, "--json", help="Print JSON, and nothing else, on stdout."))
    added["quiet"] = (bool, typer.Option(False, "--quiet", "-q", help="Print no progress and no notes."))
    for option in (options[name] for name in _names(command) if options[name].kind is bool):
        flag = f"--no-{option.name.replace('_', '-')}"
        if option.info.param_decls and flag not in "".join(option.info.param_decls):
            added[f"no_{option.parameter}"] = (bool, typer.Option(False, flag, hidden=True))

    @wraps(command)
    def run(**given: Any) -> Any:
        given |= {name.removeprefix("no_"): False for name in added if name.startswith("no_") and given[name]}
        with in_manner(quiet=given["quiet"], as_json=given["as_json"]):
            for note in notes:
                complain("note", note)
            return command(**{name: value for name, value in given.items() if name not in added})

    more = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=kind)
        for name, (kind, option) in added.items()
    ]
    run.__signature__ = inspect.Signature([*inspect.signature(command).parameters.values(), *more])  # type: ignore[attr-defined]
    return run


def _names(command: Command) -> list[str]:
    return [name for name in options_of(command) if name not in ONE_RUN_ONLY]


def _defaults(command: Command) -> dict[str, Any]:
    return dict.fromkeys(_names(command)) | settings_in_use(command, {})


def _table(command: Command) -> Iterator[str]:
    from stemline.io.toml import as_toml

    options, defaults = options_of(command), settings_in_use(command, {})
    yield f"\n[{'.'.join(table_of(command))}]"
    for name in _names(command):
        text = f"{options[name].info.help or ''} Give {options[name].wanted}."
        yield from textwrap.wrap(text.strip(), 120, initial_indent="# ", subsequent_indent="# ")
        yield f"{name} = {as_toml(defaults[name])}" if name in defaults else f"# {name} ="
