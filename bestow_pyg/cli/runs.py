"""The work behind ``bestow fit`` and ``bestow predict``."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib
from torch_geometric.data import Data

from bestow_pyg.cli import outputs, terminal
from bestow_pyg.cli.scores import Scores
from bestow_pyg.extras import import_extra
from bestow_pyg.learners import Transformer
from bestow_pyg.stacking.ensemble import StackedEnsemble
from bestow_pyg.stacking.presets import Preset
from bestow_pyg.tables import read_tables
from bestow_pyg.tables.notes import WARNING


@terminal.plain_warnings()
def run_fit(
    table_options: dict[str, Any],
    model_options: dict[str, Any],
    out: Path,
    text_model: str | None,
    scheduler: str | None,
    importance: bool,
) -> None:
    data = read_tables(**table_options)
    if not data.edge_index.numel():
        data.notes.append(
            f'{WARNING}There are no edges, so this is a model of the table '
            f'alone. Give an edge table, --link-nearest or --link-by.'
        )
    terminal.show_input(data, model_options['verbose'])
    model = StackedEnsemble(**model_options)
    if text_model is not None:
        _add_text_model(model, data, text_model)
    with _cluster(scheduler):
        model.fit(data)
    save_run(model, out)
    scores = Scores.of(model, data)
    terminal.show_scores(scores)
    save_report(model, data, scores, out, importance)


def _add_text_model(model: StackedEnsemble, data: Data, name: str) -> None:
    if 'text' not in data.column_types.values():
        raise ValueError(
            '--text-model needs a text column, and none was read as one. '
            'Name it with --column-types NAME=text.'
        )
    if model.learners is None:
        preset = Preset.named(str(model.preset))
        model.preset = preset.with_learner(Transformer(name))
    else:
        model.learners = [*model.learners, Transformer(name)]


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    distributed = import_extra('distributed', 'dask')
    with distributed.Client(address), joblib.parallel_config(backend='dask'):
        yield


def save_run(model: StackedEnsemble, out: Path) -> None:
    predictions = model.predict_table()
    out.mkdir(parents=True, exist_ok=True)
    model.save(out / outputs.MODEL)
    # An earlier run's report must not be taken for this model's.
    (out / outputs.REPORT).unlink(missing_ok=True)
    outputs.write_predictions(predictions, out / outputs.PREDICTIONS)


def save_report(
    model: StackedEnsemble,
    data: Data,
    scores: Scores,
    out: Path,
    importance: bool,
) -> None:
    from bestow_pyg.cli.report import render_report

    if model.verbose:
        terminal.note('The model is saved. Writing the report...')
    page = render_report(model, data, scores, importance)
    outputs.write_file(out / outputs.REPORT, page.encode())
    for name in (outputs.PREDICTIONS, outputs.REPORT, outputs.MODEL):
        terminal.results.print(f'Wrote {out / name}', soft_wrap=True)


@terminal.plain_warnings()
def run_predict(
    run: Path, table_options: dict[str, Any], out: Path, verbose: bool
) -> None:
    model = StackedEnsemble.load(run)
    if not model.table_options_:
        raise ValueError(
            f'The model in {run} was not fitted on tables, so it cannot read '
            f'them. Use StackedEnsemble.load and predict in Python.'
        )
    model.verbose = verbose
    data = read_tables(**table_options, like=model.table_options_)
    terminal.show_input(data, verbose)
    # Said outright, so that labels filled in since the fit are used too.
    has_labels = 'y' in data and data.train_mask.any()
    known = data.train_mask if has_labels else None
    predictions = model.predict_table(data, known_mask=known)
    outputs.write_predictions(predictions, out)
    terminal.results.print(
        f'Wrote {len(predictions):,} predictions to {out}', soft_wrap=True
    )
