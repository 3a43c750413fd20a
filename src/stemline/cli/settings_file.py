"""One TOML file of settings for every command. A key applies to the commands under its table that have it."""

from collections.abc import Callable, Iterator
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from stemline.cli import all_commands
from stemline.cli.boxes import parse_box
from stemline.cli.options import FORMAT_VERSION, LOGIN, ONE_RUN_ONLY, Option, options_of, table_of
from stemline.core.errors import InputError
from stemline.core.names import plain, suggestion, without_unit
from stemline.core.settings import Settings
from stemline.io.toml import file_named, read_toml

Table = tuple[str, ...]
Group = TypeVar("Group", bound=Settings)

COMMAND_OF = {
    "SurveySettings": "survey",
    "ShotSettings": "measure",
    "CountSettings": "count",
    "SearchSettings": "teach",
}


class Entry(NamedTuple):
    table: Table
    name: str
    value: Any

    def __str__(self) -> str:
        return f"{self.name[:60]} in [{'.'.join(self.table)}]" if self.table else self.name[:60]


class SettingsFile:
    """Every name and type in it is checked, whichever command is to run. That one's names are suggested first."""

    def __init__(self, path: Path, running: Table = ()) -> None:
        self.path, self._running = path, running
        self._options = {table_of(command): options_of(command) for command in all_commands()}
        content = read_toml(path, 'min_dbh_cm = 7.5, video = true and method = "paper"')
        self.entries = sorted(self._entries(content, ()), key=lambda entry: len(entry.table))
        for entry in self.entries:
            self._check(entry)

    def values(self, table: Table, note: Callable[[str], None] = lambda _: None) -> dict[str, Any]:
        """One command's, by the names of its function's parameters. A nearer table beats a wider one."""
        options = self._options[table]
        entries = {entry.name: entry for entry in self.entries if table[: len(entry.table)] == entry.table}
        unused = [name for name in entries if name not in options]
        unset = {without_unit(name): name for name in options if name not in entries}
        for name in unused:
            if meant := unset.get(without_unit(name)):
                raise InputError(
                    f"{self.path}: {name} is a setting of {self._owners(name)}, not of {table[0]}. "
                    f"{suggestion(name, [meant])} Set that too, or move {name} into its command's table."
                )
        if unused or not entries:
            note(f"{self.path}: {table[0]} has no use for {', '.join(unused) or 'any of it'}.")
        return {
            options[name].parameter: self._parse(entry, options[name])
            for name, entry in entries.items()
            if name in options
        }

    def _entries(self, content: dict[str, Any], table: Table) -> Iterator[Entry]:
        inner = {whole[len(table)] for whole in self._under(table) if whole != table}
        names = set()
        for key, value in content.items():
            entry = Entry(table, plain(key), value)
            if entry.name in names:
                raise InputError(f"{self.path} gives {entry} twice, the second time as {key[:60]}. Remove one.")
            names.add(entry.name)
            if entry.name == "format_version":
                if value != FORMAT_VERSION:
                    raise InputError(f"{self.path} is not of format_version {FORMAT_VERSION}. Upgrade stemline.")
            elif not isinstance(value, dict):
                yield entry
            elif entry.name in inner:
                yield from self._entries(value, (*table, entry.name))
            else:
                mend = suggestion(entry.name, inner) if inner else f"Put its lines under [{'.'.join(table)}]."
                raise InputError(f"{self.path}: [{'.'.join((*table, key[:60]))}] is no command's table. {mend}")

    def _under(self, table: Table) -> list[Table]:
        return [whole for whole in self._options if whole[: len(table)] == table]

    def _owners(self, name: str) -> str:
        return ", ".join(" ".join(table) for table, options in self._options.items() if name in options)

    def _check(self, entry: Entry) -> None:
        tables = self._under(entry.table)
        options = [self._options[table][entry.name] for table in tables if entry.name in self._options[table]]
        if entry.name in ONE_RUN_ONLY:
            raise InputError(
                f"{self.path}: {entry} is for one run only. Remove it, and give --{entry.name} on the command line."
            )
        if not options:
            owners = self._owners(entry.name)
            raise InputError(
                f"{self.path}: {entry} is no setting{f' there, but one of {owners}' * bool(owners)}. "
                f"{self._suggestion(entry.name, tables)} `stemline settings` lists them all."
            )
        faults = []
        for option in options:
            try:
                self._parse(entry, option)
            except InputError as fault:
                faults.append(fault)
        if len(faults) == len(options):
            raise faults[0]

    def _suggestion(self, name: str, tables: list[Table]) -> str:
        def names(tables: list[Table]) -> set[str]:
            return {one for table in tables for one in self._options[table] if one not in ONE_RUN_ONLY}

        own = names([self._running] if self._running in tables else [])
        return suggestion(name, own if get_close_matches(name[:100], own) else names(tables) or ONE_RUN_ONLY)

    def _parse(self, entry: Entry, option: Option) -> Any:
        if LOGIN.search(str(entry.value)):
            raise InputError(f"{self.path}: {entry} holds a login, which does not belong in a file. Remove it.")
        try:
            value = option.parse(entry.value)
        except ValueError:
            shared = not entry.table and "," in self._owners(entry.name)
            raise InputError(
                f"{self.path}: {entry} is {entry.value!r:.60}. Give {option.wanted}"
                f"{', or put it in the table of the command that it is for' * shared}."
            ) from None
        if option.kind is not Path:
            return value
        return [file_named(one, self.path) for one in value] if option.is_list else file_named(value, self.path)


def load_settings(path: str | PathLike[str], kind: type[Group]) -> Group:
    """What a `--settings` file gives to SurveySettings, ShotSettings, CountSettings or SearchSettings."""
    if kind.__name__ not in COMMAND_OF:
        raise InputError(f"A settings file holds no {kind.__name__}. Ask for one of {', '.join(COMMAND_OF)}.")
    table = (COMMAND_OF[kind.__name__],)
    values = SettingsFile(Path(path), table).values(table)
    if "gate" in values:
        values["gate"] = parse_box(values["gate"], "gate", "x and y of one end and of the other")
    return kind(**{name: value for name, value in values.items() if name in kind.model_fields})
