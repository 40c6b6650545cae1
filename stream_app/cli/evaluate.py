"""The `evaluate` and `tune` commands, which need no server."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from stream_app.cli.file_options import with_file_options
from stream_app.cli.options import AsJson, Config, load_settings, scale_option
from stream_app.cli.output import note, print_json, print_table, progress_bar, say
from stream_app.contract.scale import Scale
from stream_app.files import ReadOptions

Ratings = Annotated[
    Path, typer.Argument(metavar="FILE", help="Ratings or interactions, as `import` takes them.")
]
Items = Annotated[Path | None, typer.Option(metavar="FILE", help="The catalogue, for its categories.")]
FileScale = Annotated[Scale | None, scale_option("the file's own range")]
Kind = Annotated[str | None, typer.Option(help="The file is a log, and rows without a kind are of this one.")]
WithRepeats = Annotated[
    Literal["never", "allow", "only"],
    typer.Option(help="For a log: also ask about returns to an item, or only those."),
]
Seed = Annotated[int, typer.Option(min=0, help="Seeds whatever is drawn at random.")]


@with_file_options()
def evaluate(
    ratings: Ratings,
    options: ReadOptions,
    items: Items = None,
    scale: FileScale = None,
    kind: Kind = None,
    repeats: WithRepeats = "never",
    protocol: Annotated[
        Literal["replay", "holdout", "feedback"],
        typer.Option(help="Replay in time order, hold ratings out, or measure the effect of marks."),
    ] = "replay",
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="The ratings to test on.")] = None,
    algorithms: Annotated[
        list[str] | None, typer.Option("--algorithm", "-a", help="Only this algorithm. Can be repeated.")
    ] = None,
    n: Annotated[int, typer.Option("-n", "--n", min=1, help="The length of each list.")] = 10,
    seed: Seed = 0,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the results into this image.")
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Measure each algorithm's quality on ratings or interactions. Needs no server."""
    from stream_app.evaluation import plot as plotting
    from stream_app.evaluation import protocols
    from stream_app.evaluation.dataset import load

    settings = load_settings(config)
    if plot:
        plotting.check_plot(plot)
    data = load(ratings, items=items, test=test, scale=scale, options=options, kind=kind, settings=settings)
    with progress_bar() as show:
        on_progress = partial(show, protocol)
        result = protocols.evaluate(
            data,
            protocol,
            settings=settings,
            algorithms=algorithms,
            n=n,
            seed=seed,
            repeats=repeats,
            on_progress=on_progress,
        )
    for line in result.notes:
        note(line)
    if as_json:
        print_json(result)
    else:
        for table in result.tables():
            say()
            say(table.title)
            print_table(table.header, table.rows, numeric=table.header[1:])
    if plot:
        plotting.plot(result, plot)


@with_file_options()
def tune(
    ratings: Ratings,
    options: ReadOptions,
    items: Items = None,
    scale: FileScale = None,
    kind: Kind = None,
    repeats: WithRepeats = "never",
    seed: Seed = 0,
    save_weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also learn weights, for learning.start_from.")
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Fit the blend to ratings or interactions. Prints the settings as TOML, and needs no server."""
    from stream_app.evaluation import tuning
    from stream_app.evaluation.dataset import load

    settings = load_settings(config)
    data = load(ratings, items=items, scale=scale, options=options, kind=kind, settings=settings)
    with progress_bar() as show:
        result = tuning.tune(
            data,
            settings=settings,
            seed=seed,
            repeats=repeats,
            on_progress=partial(show, "tuning"),
            save_weights=save_weights,
        )
    for line in result.notes:
        note(line)
    if as_json:
        print_json(result)
    else:
        print(result.toml().rstrip())
