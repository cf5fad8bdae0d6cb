"""The command line. It only declares the options, so that `--help` needs none of the heavy libraries."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from netsim.core.errors import InputError, NetsimError

app = typer.Typer(
    help="See what a real network does to a distributed algorithm. Start with: netsim run qd-geant",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Source = Annotated[str, typer.Argument(metavar="SCENARIO", help="A file, or a name from `netsim list`.")]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in network.failure.p=0.2."),
]
Workers = Annotated[int | None, typer.Option(help="Local processes; by default one a core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to use.")]
NoFiles = Annotated[
    bool, typer.Option("--no-files", help="Keep your code and input files out of the report.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print strict JSON and nothing else.")]


def _overrides(sets: list[str] | None, **options: Any) -> dict[str, Any]:
    from netsim.scenario.overrides import parse_assignment

    return dict(map(parse_assignment, sets or [])) | {
        key: value for key, value in options.items() if value is not None
    }


@app.command()
def run(
    scenario: Source,
    sets: Sets = None,
    engine: Annotated[str | None, typer.Option(help="auto, simpy, hybrid, compiled or live.")] = None,
    seed: Annotated[int | None, typer.Option(help="Replace the scenario's seed.")] = None,
    replication: Annotated[int, typer.Option(help="Replay this replication of a study.")] = 0,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the history and plots here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a scenario or a script once."""
    from netsim.cli import run

    run.run(scenario, _overrides(sets, engine=engine, seed=seed), replication, out, as_json)


@app.command()
def study(
    scenario: Source,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The study folder. Running again resumes it.")],
    sets: Sets = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    no_files: NoFiles = False,
) -> None:
    """Sweep and replicate a scenario, and write a report."""
    from netsim.cli import study

    study.study(scenario, out, _overrides(sets), workers, scheduler, not no_files)


@app.command()
def hunt(
    scenario: Source,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write failure.toml and timeline.html here.")],
    runs: Annotated[int | None, typer.Option(help="How many runs to search; by default 5,000.")] = None,
    seed: Annotated[int | None, typer.Option(help="Replace the scenario's seed.")] = None,
    sets: Sets = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Search for the fewest faults that break a scenario or a script."""
    from netsim.cli import hunt

    hunt.hunt(scenario, out, _overrides(sets, seed=seed, **{"hunt.runs": runs}), workers, scheduler)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study folder.")], no_files: NoFiles = False
) -> None:
    """Write a study's report and figures again."""
    from netsim.cli import study

    study.report(folder, not no_files)


@app.command()
def inspect(
    source: Annotated[str, typer.Argument(metavar="FILE_OR_SCENARIO", help="Or a topohub name.")],
    sets: Sets = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PICTURE", help="Draw it to a .png, .pdf or .svg.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Describe a network: size, components, bridges, λ₂ and delays."""
    from netsim.cli import inspect

    inspect.inspect(source, _overrides(sets), out, as_json)


@app.command("list")
def list_scenarios() -> None:
    """List the shipped scenarios and protocols."""
    from netsim.cli import shelf

    shelf.show()


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="A name from `netsim list`.")],
    destination: Annotated[Path | None, typer.Argument(help="The new file; by default NAME.toml.")] = None,
) -> None:
    """Copy a shipped scenario here, to edit."""
    from netsim.cli import shelf

    shelf.new(name, destination)


def main() -> None:
    # Start-up makes many objects that stay, and a quarter of its time would go on collecting none of them.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        # A terminal that cannot show λ should not end the run.
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except (NetsimError, OSError) as error:
        reason = (
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        )
        print(f"error: {reason}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | OSError) else 1)
