"""The commands that use the run that ``bestow fit`` wrote."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bestow_pyg.cli import flags
from bestow_pyg.cli.addresses import unmask
from bestow_pyg.cli.commands.groups import (
    Group,
    Layout,
    Room,
    Spelling,
    Splitting,
    arguments,
)
from bestow_pyg.cli.questions import refuse_given

Run = Annotated[Path, typer.Argument(help='The folder that bestow fit wrote.')]


def predict(
    context: typer.Context,
    run: Run,
    nodes: flags.Nodes,
    edges: flags.Edges = None,
    *,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar='FILE',
            help='A CSV or Parquet file. Default: predictions.csv, or '
            'recommendations.csv.',
        ),
    ] = None,
    overwrite: flags.Overwrite = False,
    quiet: flags.Quiet = False,
    threshold: flags.Threshold = None,
    top: flags.Top = None,
    repeats: flags.Repeats = None,
    layout: Layout,
    splitting: Splitting,
    spelling: Spelling,
    room: Room,
    scheduler: flags.Scheduler = None,
) -> None:
    """Predict with a saved run. Give the whole graph, old rows and new."""
    from bestow_pyg.cli import outputs

    reading = _reading(context, nodes, edges, layout, splitting, spelling)
    recommends = outputs.holds_links(run)
    name = outputs.RECOMMENDATIONS if recommends else outputs.PREDICTIONS
    out = out or Path(name)
    outputs.check_table_file(
        out, overwrite, inputs=[nodes, edges, splitting.splits]
    )
    if recommends:
        from bestow_pyg.cli.recommending import run_recommend

        unused = 'threshold', 'split', 'unlabelled', 'scheduler', *vars(room)
        refuse_given(context, unused, 'is not for a run of recommendations')
        run_recommend(run, reading, out, not quiet, top, repeats)
        return
    refuse_given(context, ['top', 'repeats'], 'is for a run of --recommend')

    from bestow_pyg.cli.runs import on_cluster, run_predict

    with on_cluster(scheduler):
        run_predict(run, reading, out, not quiet, threshold, **vars(room))


def explain(
    context: typer.Context,
    run: Run,
    nodes: flags.Nodes,
    edges: flags.Edges = None,
    *,
    ids: Annotated[
        list[str] | None,
        typer.Option(
            '--id',
            metavar='ID',
            help='A row to explain. Repeatable. By default, those with the '
            'highest, a middle and the lowest prediction.',
        ),
    ] = None,
    top: Annotated[
        int, typer.Option(min=1, help='How many causes to name for each.')
    ] = 5,
    out: Annotated[
        Path | None,
        typer.Option(metavar='FILE', help='Write CSV or Parquet instead.'),
    ] = None,
    overwrite: flags.Overwrite = False,
    quiet: flags.Quiet = False,
    layout: Layout,
    splitting: Splitting,
    spelling: Spelling,
    room: Room,
) -> None:
    """Show the columns and neighbours behind some rows' predictions."""
    from bestow_pyg.cli.outputs import check_table_file

    if out is not None:
        check_table_file(
            out, overwrite, inputs=[nodes, edges, splitting.splits]
        )

    from bestow_pyg.cli.runs import run_explain

    reading = _reading(context, nodes, edges, layout, splitting, spelling)
    run_explain(run, reading, ids or [], top, out, not quiet, **vars(room))


def evaluate(
    context: typer.Context,
    run: Run,
    nodes: flags.Nodes,
    edges: flags.Edges = None,
    *,
    quiet: flags.Quiet = False,
    layout: Layout,
    spelling: Spelling,
    room: Room,
) -> None:
    """Score a run's predictions, by a later source that has the outcomes."""
    from bestow_pyg.cli.runs import run_evaluate

    reading = _reading(context, nodes, edges, layout, spelling)
    run_evaluate(run, reading, not quiet, **vars(room))


def serve(
    context: typer.Context,
    run: Run,
    nodes: flags.Nodes,
    edges: flags.Edges = None,
    *,
    state: Annotated[
        Path,
        typer.Option(
            metavar='FOLDER',
            help='Where the rows and their changes are kept. The source is '
            'read only if this is new.',
        ),
    ],
    host: Annotated[
        str,
        typer.Option(
            metavar='ADDRESS',
            help='Any that other machines can reach needs a token, in the '
            'environment variable BESTOW_TOKEN.',
        ),
    ] = '127.0.0.1',
    port: Annotated[
        int, typer.Option(min=0, max=65535, help='With 0, any that is free.')
    ] = 8000,
    quiet: flags.Quiet = False,
    layout: Layout,
    spelling: Spelling,
) -> None:
    """Answer new rows over HTTP, and keep the changes that are sent."""
    from bestow_pyg.serving.http.access import find_token

    find_token(host)

    from bestow_pyg.cli.runs import run_serve

    reading = _reading(context, nodes, edges, layout, spelling)
    run_serve(run, reading, state, host, port, not quiet)


def _reading(
    context: typer.Context, nodes: str, edges: str | None, *groups: Group
) -> dict[str, Any]:
    """The reader's arguments."""
    source = {'nodes': unmask(context, nodes), 'edges': edges}
    return source | arguments(*groups)
