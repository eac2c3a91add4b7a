"""The work of ``bestow fit``, and of the commands that use its run."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from bestow_pyg.cli import outputs, reasons, terminal
from bestow_pyg.cli.backtesting import run_backtest
from bestow_pyg.cli.inputs import Input
from bestow_pyg.cli.remarks import plain_warnings, show_findings
from bestow_pyg.cli.scores import Scores
from bestow_pyg.cli.sources import read_like
from bestow_pyg.ensemble import StackedEnsemble
from bestow_pyg.learners import Transformer
from bestow_pyg.links import LinkEnsemble
from bestow_pyg.serving.http.server import serve
from bestow_pyg.serving.http.state import log
from bestow_pyg.stacking.inference.shift.profile import ShiftWarning, describe
from bestow_pyg.stacking.presets import Preset
from bestow_pyg.tables import SourceSchema
from bestow_pyg.tables.cells.names import match_column
from bestow_pyg.tables.notes import WARNING
from bestow_pyg.tables.sources.credentials import refuse_credentials
from bestow_pyg.utils.extras import import_extra
from bestow_pyg.utils.files import write_file


@dataclass(frozen=True)
class Extras:
    """What a command does beside the fit.

    Attributes:
        backtest: Its periods; by default a few, if there is time for them.
        report_rows: Whether the report may show single rows.
        table: The name of the file of predictions.
    """

    importance: bool = True
    backtest: int | None = None
    refit: bool = False
    report_rows: bool = False
    table: str = outputs.PREDICTIONS


def run_fit(
    read: Input,
    model_options: dict[str, Any],
    out: Path,
    text_model: str | None,
    scheduler: str | None,
    extras: Extras,
) -> None:
    terminal.show_input(read, model_options['verbose'])
    _check_threshold(model_options['threshold'], read.rows.task)
    model = StackedEnsemble(**model_options)
    if text_model is not None:
        _add_text_model(model, read, text_model)
    with on_cluster(scheduler):
        model.fit(read.data)
        if extras.refit:
            _refit(model, read)
        save_run(model, read, out, extras.table)
        scores = Scores.of(model, read)
        terminal.show_scores(scores)
        save_report(model, read, scores, out, extras)
    show_files(out, extras.table)


def _check_threshold(threshold: float | None, task: str) -> None:
    if threshold is not None and task not in ('binary', 'multilabel'):
        raise ValueError(
            f'--threshold is for yes/no targets, but the task is {task}. '
            f'Leave it out.'
        )


def _refit(model: StackedEnsemble, read: Input) -> None:
    """Refits the model. If that fails, it keeps the first fit and warns."""
    if model.verbose:
        terminal.note('Fitting again, on the held-out rows too.')
    try:
        model.refit(read.data)
        note = 'After it was scored, the model learnt from those rows too.'
    except RuntimeError as error:
        terminal.note(note := f'{WARNING}{error}')
    read.data.notes.append(note)


def _add_text_model(model: StackedEnsemble, read: Input, name: str) -> None:
    if 'text' not in read.rows.get('column_types', {}).values():
        raise ValueError(
            '--text-model needs a text column in the table to predict, and '
            'none was read as one. Name it with --column-types NAME=text.'
        )
    if model.learners is None:
        preset = Preset.named(str(model.preset))
        model.preset = preset.with_learner(Transformer(name))
    else:
        model.learners = [*model.learners, Transformer(name)]


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    distributed = import_extra('distributed', 'dask')
    with distributed.Client(address), joblib.parallel_config(backend='dask'):
        yield


def name_rows(predictions: pd.DataFrame, read: Input) -> pd.DataFrame:
    """A database's answers, with the user's own columns in place of ids."""
    if read.ids is None or len(read.roles.key or ()) > 1:
        return predictions
    answers = predictions.drop(columns='id').iloc[read.ids.index]
    clashes = {x: f'{read.predicted}.{x}' for x in read.ids if x in answers}
    return read.ids.rename(columns=clashes).join(answers)


def save_run(
    model: StackedEnsemble,
    read: Input,
    out: Path,
    table: str = outputs.PREDICTIONS,
) -> None:
    predictions = name_rows(model.predict_table(), read)
    with outputs.replacing_model(out):
        model.save(out / outputs.MODEL)
    outputs.write_table(predictions, out / table)


def save_report(
    model: StackedEnsemble,
    read: Input,
    scores: Scores,
    out: Path,
    extras: Extras,
) -> None:
    from bestow_pyg.cli.report.page import render_report

    if model.verbose:
        terminal.note('The model is saved. Writing the report...')
    periods, notes = run_backtest(model, read, extras.backtest)
    terminal.show_notes(notes, model.verbose)
    if periods is not None:
        terminal.show_backtest(periods, scores)
    page = render_report(
        model,
        read,
        scores,
        extras.importance,
        periods,
        notes,
        extras.report_rows,
    )
    write_file(out / outputs.REPORT, page.encode())


def show_files(out: Path, table: str = outputs.PREDICTIONS) -> None:
    for name in (table, outputs.REPORT, outputs.MODEL):
        terminal.results.print(f'Wrote {out / name}', soft_wrap=True)


@plain_warnings()
def run_predict(
    run: Path,
    reading: dict[str, Any],
    out: Path,
    verbose: bool,
    threshold: float | None = None,
    **room: Any,
) -> None:
    model, schema = _load(run, verbose, room)
    _check_threshold(threshold, model.task_)
    read = read_like(reading, schema)
    check_not_a_table(out, reading['nodes'], read)
    terminal.show_input(read, verbose)
    # The warning is left out on the fitted graph, where the fit gave it.
    warnings.simplefilter('ignore', ShiftWarning)
    if model.fitted_.profile is not None:
        show_findings(describe(model.check(read.data)))
    predictions = model.predict_table(
        read.data, known_mask=_known(read), threshold=threshold
    )
    predictions = name_rows(predictions, read)
    outputs.write_table(predictions, out)
    terminal.results.print(
        f'Wrote {len(predictions):,} predictions to {out}', soft_wrap=True
    )


@plain_warnings()
def run_explain(
    run: Path,
    reading: dict[str, Any],
    ids: list[str],
    top: int,
    out: Path | None,
    verbose: bool,
    **room: Any,
) -> None:
    model, schema = _load(run, verbose, room)
    read = read_like(reading, schema)
    if out is not None:
        check_not_a_table(out, reading['nodes'], read)
    terminal.show_input(read, verbose)
    if ids:
        rows = reasons.find_rows(read, ids)
    else:
        answers = model.predict_table(read.data, known_mask=_known(read))
        rows = reasons.example_rows(model, read, answers)
    found = reasons.explain_rows(
        model, read, rows, top=top, known_mask=_known(read)
    )
    if out is None:
        terminal.show_reasons(found)
    else:
        outputs.write_table(reasons.as_table(found), out)
        terminal.results.print(f'Wrote {out}', soft_wrap=True)


@plain_warnings()
def run_evaluate(
    run: Path, reading: dict[str, Any], verbose: bool, **room: Any
) -> None:
    model, schema = _load(run, verbose, room)
    read = read_like(reading, schema, outcomes=True)
    terminal.show_notes(read.data.notes, verbose)
    terminal.show_outcomes(model.evaluate_outcomes(read.data), model.score_)


def run_serve(
    run: Path,
    reading: dict[str, Any],
    state: Path,
    host: str,
    port: int,
    verbose: bool,
) -> None:
    refuse_credentials(run, 'The run')
    model: Any = (
        LinkEnsemble if outputs.holds_links(run) else StackedEnsemble
    ).load(run)
    if not (schema := model.table_options_):
        raise _not_of_tables(run)
    logging.basicConfig(format='%(asctime)s %(message)s')
    log.setLevel(logging.INFO if verbose else logging.WARNING)
    serve(
        model,
        lambda: read_like(reading, schema).data,
        state,
        host=host,
        port=port,
    )


def _load(
    run: Path, verbose: bool, room: dict[str, Any]
) -> tuple[StackedEnsemble, SourceSchema]:
    refuse_credentials(run, 'The run')
    if outputs.holds_links(run):
        raise ValueError(
            f'{run} holds recommendations, and the only commands for those '
            f'are bestow predict and bestow serve.'
        )
    model = StackedEnsemble.load(run, **room)
    if not model.table_options_:
        raise _not_of_tables(run)
    model.verbose = verbose
    return model, model.table_options_


def _not_of_tables(run: Path) -> ValueError:
    return ValueError(
        f'The model in {run} was not fitted on tables, so it cannot read '
        f'them. Load it and predict in Python.'
    )


def _known(read: Input) -> Any:
    """The ``known_mask``, which includes labels added since the fit."""
    rows = read.rows
    return rows.train_mask if 'y' in rows and rows.train_mask.any() else None


def check_not_a_table(out: Path, source: str, read: Input) -> None:
    names = [table.name for table in read.tables]
    is_beside = out.resolve().parent == Path(source).resolve()
    if is_beside and match_column(names, out.stem):
        raise ValueError(f'{out} is an input. Choose another --out.')
