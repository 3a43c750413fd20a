from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stemline.cli.boxes import BoxParser, parse_box
from stemline.cli.count import count
from stemline.cli.options import DESTINATIONS, ONE_RUN_ONLY, Command, Option, options_of, settings_in_use, table_of
from stemline.cli.settings import with_common_options
from stemline.cli.survey import survey
from stemline.cli.terminal import INTERRUPTED, Out, complain, print_result, progress, say, stop_requests
from stemline.core.errors import InputError

if TYPE_CHECKING:
    from stemline.cli.settings_file import SettingsFile
    from stemline.jobs.batch.orders import Job

FOR_A_CAMERA = ("camera_size", "camera_rate_hz", "give_up_s", "status_s")
FOR_ONE_RECORDING = ("poses", "gpx", "gpx_start", "control", "crs", "started_at", "log", "pictures")
NOT_BORROWED = (*ONE_RUN_ONLY, *DESTINATIONS, *FOR_A_CAMERA, *FOR_ONE_RECORDING)


def batch(
    context: typer.Context,
    recordings: Annotated[list[str], typer.Argument(help="Folders, videos or ROS bags.", metavar="REC...")],
    out: Out,
    part: Annotated[
        list[Path] | None,
        typer.Option(help="Count this part, and do not survey. Repeat it for each kind.", metavar="FILE"),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(help="Recordings at a time. By default, as cores and memory allow.", min=1, max=1024)
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Run on Dask's workers, as tcp://HOST:8786.", metavar="ADDRESS")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Do finished recordings again too.")] = False,
) -> None:
    """Survey or count many recordings, each into a folder of its own, and sum them up. A rerun does what is left."""
    from stemline.jobs.batch.run import Watcher, listed_recordings, run_batch
    from stemline.jobs.batch.summary import summary_text

    if scheduler is not None and not scheduler.strip():
        raise InputError("--scheduler is empty. Give its address, as tcp://HOST:8786, or leave it out.")
    if scheduler and jobs:
        raise InputError("With --scheduler, the workers' threads say how many run at a time. Leave --jobs out.")
    paths, job = listed_recordings(recordings, out), _job(context.meta, part or [], overwrite)
    with progress("Recordings", len(paths)) as advance:
        summary, was_stopped = run_batch(paths, out, job, Watcher(complain, advance, stop_requests), jobs, scheduler)
    print_result(summary_text(summary), summary)
    say(f"Results are in {out}")
    statuses = {one["status"] for one in summary["recordings"]}
    if "stopped" in statuses:
        same = "The same command, without --overwrite," if overwrite else "The same command"
        complain("warning", f"Stopped before the end. {same} goes on from here.")
    raise typer.Exit(INTERRUPTED if was_stopped and "stopped" in statuses else int(statuses != {"done"}))


class Parser(BoxParser):
    """Adds the options of survey and count. They are not batch's own, so a file keeps them in those two's tables."""

    def __init__(self, *arguments: Any, params: list[Any], **named: Any) -> None:
        self._borrowed = {param.name: param for command in (count, survey) for param in _params(command)}
        for param in params:
            if param.name == "settings_file":
                param.callback = _load_settings
        super().__init__(*arguments, params=[*params, *self._borrowed.values()], **named)

    def invoke(self, ctx: Any) -> Any:
        values = {name: ctx.params.pop(name) for name in self._borrowed}
        given = {name: one for name, one in values.items() if ctx.get_parameter_source(name).name == "COMMANDLINE"}
        undone = {name.removeprefix("no_"): False for name in given if name.startswith("no_")}
        ctx.meta["given"] = {name: one for name, one in given.items() if not name.startswith("no_")} | undone
        return super().invoke(ctx)


def _borrowed(command: Command) -> dict[str, Option]:
    """By the names of their parameters."""
    options = options_of(command).values()
    return {one.parameter: one for one in options if one.name not in NOT_BORROWED and not one.name.startswith("mqtt")}


def _params(command: Command) -> Iterator[Any]:
    app, own, shared = typer.Typer(), _borrowed(command), _borrowed(survey).keys() & _borrowed(count).keys()
    app.command()(with_common_options(command))
    param: Any
    for param in typer.main.get_command(app).params:
        if param.name.removeprefix("no_") in own:
            param.rich_help_panel = "Surveys and counts" if param.name in shared else f"{command.__name__.title()}s"
            yield param


def _load_settings(context: Any, _: Any, path: str | Path | None) -> None:
    if path is not None and not context.resilient_parsing:
        from stemline.cli.settings_file import SettingsFile

        context.meta["file"] = file = SettingsFile(Path(path), table_of(batch))
        context.default_map = file.values(table_of(batch))


def _job(meta: dict[str, Any], parts: list[Path], overwrite: bool) -> "Job":
    """What would fail every recording is refused here."""
    from stemline.jobs.batch.orders import Job

    command: Command = count if parts else survey
    options = _borrowed(command)
    if stray := next((name for name in meta["given"] if name not in options), None):
        mend = "surveys. Leave it out, or --part" if parts else "counts. Leave it out, or add --part FILE"
        raise InputError(f"--{stray.replace('_', '-')} is for {mend}.")
    values = (_from_file(meta["file"], command) if "file" in meta else {}) | meta["given"]
    video = bool(values.pop("video", False))
    for name, value in values.items():
        if options[name].kind is Path:
            values[name] = [*map(Path, value)] if options[name].is_list else Path(value)
    names = {one.name: one for one in options.values() if one.name != "video"}
    in_use = {name: value for name, value in settings_in_use(command, values).items() if name in names}
    _check(in_use, parts)
    files, places = [name for name in in_use if names[name].kind is Path], [str(one.resolve()) for one in parts]
    return Job("count" if parts else "survey", in_use, files, places, video, overwrite)


def _from_file(file: "SettingsFile", command: Command) -> dict[str, Any]:
    values, options = file.values(table_of(command)), _borrowed(command)
    defaults = {one.parameter: one.default for one in options_of(command).values()}
    if unused := [name for name, value in values.items() if name not in options and value != defaults[name]]:
        complain("note", f"{file.path}: batch has no use for {command.__name__}'s {', '.join(unused)}.")
    return {name: value for name, value in values.items() if name in options}


def _check(options: dict[str, Any], parts: list[Path]) -> None:
    if parts:
        from stemline.io.parts import load_part

        for path in parts:
            load_part(path)
        if "gate" in options:
            options["gate"] = ",".join(map(str, parse_box(options["gate"], "--gate", "x and y of both ends")))
    else:
        from stemline.forest.settings import SurveySettings

        SurveySettings(**{name: options[name] for name in SurveySettings.model_fields})
