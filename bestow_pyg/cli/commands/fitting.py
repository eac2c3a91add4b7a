"""``bestow fit``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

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
from bestow_pyg.cli.questions import parse_ends, parse_question


@dataclass
class EventQuestion(Group):
    by: flags.By = None
    horizon: flags.Horizon = None
    how: flags.How = None
    value: flags.Value = None
    where: flags.Where = None
    active_within: flags.ActiveWithin = None
    steps: flags.Steps = None


@dataclass
class ColumnRoles(Group):
    """What the reader learns once, and a run keeps."""

    task: flags.Task = None
    drop: flags.Drop = None
    column_types: flags.ColumnTypes = None
    sample_weight: flags.SampleWeight = None
    edge_features: flags.EdgeFeatures = None
    link_nearest: flags.LinkNearest = None
    link_by: flags.LinkBy = None
    time: flags.Time = None
    edge_time: flags.EdgeTime = None
    known_at: flags.KnownAt = None
    known_later: flags.KnownLater = None
    known_upfront: flags.KnownUpfront = None


@dataclass
class ModelOptions(Group):
    preset: flags.Preset = 'default'
    metric: flags.Metric = None
    pos_label: flags.PosLabel = None
    threshold: flags.Threshold = None
    directed: flags.Directed = False
    use_time: flags.UseTime = True
    learners: flags.Learners = None
    num_layers: flags.NumLayers = None
    num_folds: flags.NumFolds = None
    num_repeats: flags.NumRepeats = None
    lam: flags.Lam = None
    keep_steps: flags.KeepSteps = None
    random_state: flags.RandomState = 0
    time_limit: flags.TimeLimit = None
    device: flags.Device = 'auto'
    n_jobs: flags.NJobs = None
    checkpoint_dir: flags.CheckpointDir = None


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
    parquet: Annotated[
        bool,
        typer.Option(
            '--parquet', help='Write the answers as Parquet, not CSV.'
        ),
    ] = False,
    overwrite: flags.Overwrite = False,
    quiet: flags.Quiet = False,
    table: flags.Table = None,
    schema: flags.Schema = None,
    events: flags.Events = None,
    question: EventQuestion,
    recommend: flags.Recommend = None,
    top: flags.Top = None,
    repeats: flags.Repeats = None,
    layout: Layout,
    splitting: Splitting,
    roles: ColumnRoles,
    spelling: Spelling,
    model: ModelOptions,
    room: Room,
    scheduler: flags.Scheduler = None,
    text_model: flags.TextModel = None,
    refit: flags.Refit = False,
    backtest: flags.Backtest = None,
    importance: flags.Importance = True,
    report_rows: flags.ReportRows = False,
) -> None:
    """Fit a model; write it, its predictions and a report."""
    from bestow_pyg.cli import outputs

    others = {
        '--target': target,
        '--table': table,
        '--split': splitting.split,
        '--sample-weight': roles.sample_weight,
        # Without time, each label would be among its own row's features.
        '--no-use-time': not model.use_time,
        '--preset paper': model.preset == 'paper',
    }
    ends = parse_ends(context)
    asked = None if ends else parse_question(events, vars(question), others)
    reading = {
        'nodes': unmask(context, nodes),
        'edges': edges,
        'target': target,
        **arguments(layout, splitting, roles, spelling),
    }
    model_options = arguments(model, room) | {'verbose': not quiet}
    name = outputs.RECOMMENDATIONS if ends else outputs.PREDICTIONS
    outputs.check_run_folder(out, overwrite, [name], nodes)
    name = outputs.table_name(name, parquet)

    from bestow_pyg.cli import runs, sources
    from bestow_pyg.cli.remarks import plain_warnings
    from bestow_pyg.tables import EventLabels

    labels = EventLabels(**asked) if asked else None
    extras = runs.Extras(importance, backtest, refit, report_rows, name)
    with plain_warnings():
        read = sources.read_for_fit(
            reading,
            table,
            schema,
            labels,
            model.use_time and model.preset != 'paper',
            ends,
        )
        if ends:
            from bestow_pyg.cli.recommending import run_fit

            options = model_options | {'top': top or 10, 'directed': None}
            run_fit(
                read, ends, str(question.horizon), options, out, repeats, name
            )
        else:
            runs.run_fit(
                read, model_options, out, text_model, scheduler, extras
            )
