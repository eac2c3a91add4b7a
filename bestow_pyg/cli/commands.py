"""The commands. Each imports its work late, so that help is instant."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from bestow_pyg.cli import flags
from bestow_pyg.cli.addresses import unmask
from bestow_pyg.cli.questions import parse_ends, parse_question, refuse_given

app = typer.Typer(
    help='Predict a column of a table, with help from the rows it links to.',
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Plain help appears in half the time.
    rich_markup_mode=None,
    context_settings={'help_option_names': ['--help', '-h']},
)

_READER_FLAGS = (
    *('edges', 'id_column', 'splits', 'split', 'weight_column', 'edge_format'),
    *('edge_header', 'decimal', 'date_order', 'encoding', 'as_of'),
)


class Demo(StrEnum):
    TOWN = 'town'
    SHOP = 'shop'


@app.command()
def demo(
    name: Annotated[Demo, typer.Argument(help='Which demo.')] = Demo.TOWN,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar='FOLDER',
            help='Write the tables, model and report. Default for the shop: '
            'shop.',
        ),
    ] = None,
    homes: Annotated[
        int | None, typer.Option(min=100, help='In the town. Default: 3000.')
    ] = None,
    customers: Annotated[
        int | None, typer.Option(min=50, help='Of the shop. Default: 400.')
    ] = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Price a generated town, or predict who leaves a generated shop."""
    if homes if name == Demo.SHOP else customers:
        raise typer.BadParameter(
            '--homes is for bestow demo, and --customers for bestow demo shop.'
        )
    if name == Demo.SHOP:
        from bestow_pyg.cli.demos.shop import run_shop_demo

        run_shop_demo(customers or 400, out or Path('shop'), overwrite)
    else:
        from bestow_pyg.cli.demos.town import run_demo

        run_demo(homes or 3_000, out, overwrite)


@app.command()
def schema(
    context: typer.Context,
    source: Annotated[
        str,
        typer.Argument(
            help='A folder, a workbook, a SQLite or DuckDB file, or a URL.'
        ),
    ],
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    separator: flags.Separator = None,
    encoding: flags.Encoding = None,
) -> None:
    """Print the keys, links and times of several tables, as a file to edit."""
    from bestow_pyg.cli.remarks import plain_warnings
    from bestow_pyg.tables import describe_schema

    with plain_warnings(has_notes=False):
        text = describe_schema(
            unmask(context, source),
            decimal=decimal,
            date_order=date_order,
            separator=flags.parse_separator(separator),
            encoding=encoding,
        )
    # As bytes, since TOML is UTF-8 whatever the terminal's encoding.
    typer.echo(text.encode(), nl=False)


@app.command()
def fit(
    context: typer.Context,
    nodes: flags.Nodes,
    edges: flags.Edges = None,
    *,
    target: Annotated[
        list[str] | None,
        typer.Option(
            metavar='NAME',
            help='The column to predict where it is empty. Repeatable.',
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar='FOLDER', help='Where to write the run.')
    ] = Path('run'),
    overwrite: flags.Overwrite = False,
    quiet: flags.Quiet = False,
    table: flags.Table = None,
    schema: flags.Schema = None,
    events: flags.Events = None,
    by: flags.By = None,
    horizon: flags.Horizon = None,
    how: flags.How = None,
    value: flags.Value = None,
    where: flags.Where = None,
    active_within: flags.ActiveWithin = None,
    steps: flags.Steps = None,
    recommend: flags.Recommend = None,
    top: flags.Top = None,
    repeats: flags.Repeats = None,
    as_of: flags.AsOf = None,
    id_column: flags.IdColumn = None,
    drop: flags.Drop = None,
    column_types: flags.ColumnTypes = None,
    unlabelled: flags.Unlabelled = None,
    sample_weight: flags.SampleWeight = None,
    splits: flags.Splits = None,
    split: flags.Split = None,
    edge_columns: flags.EdgeColumns = None,
    weight_column: flags.WeightColumn = None,
    edge_format: flags.EdgeFormat = None,
    edge_header: flags.EdgeHeader = None,
    edge_features: flags.EdgeFeatures = None,
    link_nearest: flags.LinkNearest = None,
    link_by: flags.LinkBy = None,
    directed: flags.Directed = False,
    time: flags.Time = None,
    edge_time: flags.EdgeTime = None,
    known_at: flags.KnownAt = None,
    known_later: flags.KnownLater = None,
    known_upfront: flags.KnownUpfront = None,
    use_time: flags.UseTime = True,
    backtest: flags.Backtest = None,
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    separator: flags.Separator = None,
    encoding: flags.Encoding = None,
    preset: flags.Preset = 'default',
    task: flags.Task = None,
    metric: flags.Metric = None,
    pos_label: flags.PosLabel = None,
    threshold: flags.Threshold = None,
    refit: flags.Refit = False,
    learners: flags.Learners = None,
    text_model: flags.TextModel = None,
    num_layers: flags.NumLayers = None,
    num_folds: flags.NumFolds = None,
    num_repeats: flags.NumRepeats = None,
    lam: flags.Lam = None,
    keep_steps: flags.KeepSteps = None,
    random_state: flags.RandomState = 0,
    time_limit: flags.TimeLimit = None,
    device: flags.Device = 'auto',
    n_jobs: flags.NJobs = None,
    checkpoint_dir: flags.CheckpointDir = None,
    memory_limit: flags.MemoryLimit = None,
    work_dir: flags.WorkDir = None,
    scheduler: flags.Scheduler = None,
    importance: flags.Importance = True,
    report_rows: flags.ReportRows = False,
) -> None:
    """Fit a model; write it, its predictions and a report."""
    from bestow_pyg.cli.outputs import RECOMMENDATIONS, check_run_folder

    others = {
        '--target': target,
        '--table': table,
        '--split': split,
        '--sample-weight': sample_weight,
        # Without time, each label would be among its own row's features.
        '--no-use-time': not use_time,
        '--preset paper': preset == 'paper',
    }
    own = {
        'by': by,
        'horizon': horizon,
        'how': how,
        'value': value,
        'where': where,
        'active_within': active_within,
        'steps': steps,
    }
    ends = parse_ends(context)
    asked = None if ends else parse_question(events, own, others)
    reading = {
        'nodes': unmask(context, nodes),
        'edges': edges,
        'target': target,
        'as_of': as_of,
        'task': task,
        'id_column': id_column,
        'drop': drop,
        'column_types': flags.parse_types(column_types),
        'splits': splits,
        'split': split,
        'edge_columns': flags.split(edge_columns),
        'weight_column': weight_column,
        'link_nearest': link_nearest,
        'link_by': link_by,
        'unlabelled': unlabelled,
        'edge_format': edge_format,
        'edge_header': edge_header,
        'edge_features': edge_features,
        'time': time,
        'edge_time': edge_time,
        'known_at': known_at,
        'known_later': known_later,
        'known_upfront': known_upfront,
        'sample_weight': sample_weight,
        'decimal': decimal,
        'date_order': date_order,
        'separator': flags.parse_separator(separator),
        'encoding': encoding,
    }
    model_options = {
        'learners': flags.split(learners),
        'preset': preset,
        'metric': metric,
        'pos_label': pos_label,
        'threshold': threshold,
        'num_layers': num_layers,
        'num_folds': num_folds,
        'num_repeats': num_repeats,
        'lam': lam,
        'keep_steps': flags.parse_steps(keep_steps),
        'directed': directed,
        'use_time': use_time,
        'time_limit': time_limit,
        'device': device,
        'n_jobs': n_jobs,
        'checkpoint_dir': checkpoint_dir,
        'memory_limit': memory_limit,
        'work_dir': work_dir,
        'random_state': random_state,
        'verbose': not quiet,
    }
    check_run_folder(out, overwrite, [RECOMMENDATIONS] if ends else [], nodes)

    from bestow_pyg.cli import runs, sources
    from bestow_pyg.cli.remarks import plain_warnings
    from bestow_pyg.tables import EventLabels

    labels = EventLabels(**asked) if asked else None
    extras = runs.Extras(importance, backtest, refit, report_rows)
    with plain_warnings():
        read = sources.read_for_fit(
            reading,
            table,
            schema,
            labels,
            use_time and preset != 'paper',
            ends,
        )
        if ends:
            from bestow_pyg.cli.recommending import run_fit

            options = model_options | {'top': top or 10, 'directed': None}
            run_fit(read, ends, str(horizon), options, out, repeats)
        else:
            runs.run_fit(
                read, model_options, out, text_model, scheduler, extras
            )


@app.command()
def predict(
    context: typer.Context,
    run: Annotated[
        Path, typer.Argument(help='The folder that bestow fit wrote.')
    ],
    nodes: flags.Nodes,
    edges: flags.Edges = None,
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
    as_of: flags.AsOf = None,
    id_column: flags.IdColumn = None,
    splits: flags.Splits = None,
    split: flags.Split = None,
    edge_columns: flags.EdgeColumns = None,
    weight_column: flags.WeightColumn = None,
    edge_format: flags.EdgeFormat = None,
    edge_header: flags.EdgeHeader = None,
    unlabelled: flags.Unlabelled = None,
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    separator: flags.Separator = None,
    encoding: flags.Encoding = None,
    memory_limit: flags.MemoryLimit = None,
    work_dir: flags.WorkDir = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Predict with a saved run. Give the whole graph, old rows and new."""
    from bestow_pyg.cli import outputs

    recommends = outputs.holds_links(run)
    name = outputs.RECOMMENDATIONS if recommends else outputs.PREDICTIONS
    out = out or Path(name)
    outputs.check_table_file(out, overwrite, inputs=[nodes, edges, splits])
    if recommends:
        from bestow_pyg.cli.recommending import run_recommend

        unused = (
            'threshold',
            'split',
            'unlabelled',
            'memory_limit',
            'work_dir',
            'scheduler',
        )
        refuse_given(context, unused, 'is not for a run of recommendations')
        run_recommend(
            run, _later_tables(context), out, not quiet, top, repeats
        )
        return
    refuse_given(context, ['top', 'repeats'], 'is for a run of --recommend')

    from bestow_pyg.cli.runs import on_cluster, run_predict

    room = {'memory_limit': memory_limit, 'work_dir': work_dir}
    with on_cluster(scheduler):
        run_predict(
            run, _later_tables(context), out, not quiet, threshold, room
        )


@app.command()
def explain(
    context: typer.Context,
    run: Annotated[
        Path, typer.Argument(help='The folder that bestow fit wrote.')
    ],
    nodes: flags.Nodes,
    edges: flags.Edges = None,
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
    as_of: flags.AsOf = None,
    id_column: flags.IdColumn = None,
    splits: flags.Splits = None,
    split: flags.Split = None,
    edge_columns: flags.EdgeColumns = None,
    weight_column: flags.WeightColumn = None,
    edge_format: flags.EdgeFormat = None,
    edge_header: flags.EdgeHeader = None,
    unlabelled: flags.Unlabelled = None,
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    separator: flags.Separator = None,
    encoding: flags.Encoding = None,
) -> None:
    """Show the columns and neighbours behind some rows' predictions."""
    from bestow_pyg.cli.outputs import check_table_file

    if out is not None:
        check_table_file(out, overwrite, inputs=[nodes, edges, splits])

    from bestow_pyg.cli.runs import run_explain

    run_explain(run, _later_tables(context), ids or [], top, out, not quiet)


@app.command()
def evaluate(
    context: typer.Context,
    run: Annotated[
        Path, typer.Argument(help='The folder that bestow fit wrote.')
    ],
    nodes: flags.Nodes,
    edges: flags.Edges = None,
    quiet: flags.Quiet = False,
    as_of: flags.AsOf = None,
    id_column: flags.IdColumn = None,
    edge_columns: flags.EdgeColumns = None,
    weight_column: flags.WeightColumn = None,
    edge_format: flags.EdgeFormat = None,
    edge_header: flags.EdgeHeader = None,
    unlabelled: flags.Unlabelled = None,
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    separator: flags.Separator = None,
    encoding: flags.Encoding = None,
) -> None:
    """Score a run's predictions, by a later source that has the outcomes."""
    from bestow_pyg.cli.runs import run_evaluate

    run_evaluate(run, _later_tables(context), not quiet)


@app.command()
def serve(
    context: typer.Context,
    run: Annotated[
        Path, typer.Argument(help='The folder that bestow fit wrote.')
    ],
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
    as_of: flags.AsOf = None,
    id_column: flags.IdColumn = None,
    edge_columns: flags.EdgeColumns = None,
    weight_column: flags.WeightColumn = None,
    edge_format: flags.EdgeFormat = None,
    edge_header: flags.EdgeHeader = None,
    unlabelled: flags.Unlabelled = None,
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    separator: flags.Separator = None,
    encoding: flags.Encoding = None,
) -> None:
    """Answer new rows over HTTP, and keep the changes that are sent."""
    from bestow_pyg.serving.http.access import find_token

    find_token(host)

    from bestow_pyg.cli.runs import run_serve

    run_serve(run, _later_tables(context), state, host, port, not quiet)


def _later_tables(context: typer.Context) -> dict[str, Any]:
    """The reader's arguments, from the flags of a command on a run."""
    given = {name: context.params.get(name) for name in _READER_FLAGS}
    return given | {
        'nodes': unmask(context, context.params['nodes']),
        'edge_columns': flags.split(context.params['edge_columns']),
        'separator': flags.parse_separator(context.params['separator']),
        'unlabelled': list(context.params['unlabelled'] or ()) or None,
    }
