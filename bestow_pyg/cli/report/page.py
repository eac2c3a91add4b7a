"""``report.html``: one page that needs no other file."""

from collections.abc import Iterable
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from bestow_pyg.cli import reasons
from bestow_pyg.cli.inputs import Input
from bestow_pyg.cli.redaction import redact
from bestow_pyg.cli.report import (
    diagnostics,
    importance,
    plots,
    schema_drawing,
    series,
)
from bestow_pyg.cli.scores import Scores, figure, margin, name_periods
from bestow_pyg.ensemble import StackedEnsemble
from bestow_pyg.stacking.inference.shift.profile import describe
from bestow_pyg.tables.notes import WARNING

_MAX_REASONS = 6


def render_report(
    model: StackedEnsemble,
    read: Input,
    scores: Scores,
    has_importance: bool,
    periods: pd.DataFrame | None,
    later_notes: list[str],
    shows_rows: bool = False,
) -> str:
    """Unless it ``shows_rows``, the page holds no id and no single cell."""
    rows = read.rows
    hidden = int(rows.hidden_mask.sum()) if 'hidden_mask' in rows else 0
    warnings = []
    ranking, num_unmeasured = None, 0
    if has_importance:
        try:
            table, num_unmeasured = importance.measure(model, read)
            ranking = table.to_dict('records')
        except (ValueError, MemoryError) as error:
            warnings.append(f'Importance could not be measured: {error}')
    why = []
    try:
        if shows_rows:
            chosen = reasons.example_rows(model, read, model.predict_table())
            why = reasons.explain_rows(model, read, chosen)
    except (ValueError, MemoryError) as error:
        warnings.append(f'No row could be explained: {error}')
    return render_page(
        'report.html.jinja',
        read,
        [*read.data.notes, *model.notes_, *later_notes],
        model.failures_,
        shows_rows,
        warnings,
        target=', '.join(rows.target_names),
        task=model.task_,
        preset=model.preset if isinstance(model.preset, str) else None,
        num_rows=rows.num_nodes - hidden,
        num_known=int(rows.train_mask.sum()),
        findings=describe(model.check(read.data)),
        scores=scores,
        leaderboard=model.leaderboard().to_dict('records'),
        importance=ranking,
        reasons=why[:_MAX_REASONS],
        num_unmeasured=num_unmeasured,
        forecasts=[
            (each.title, plots.forecast(each.lines))
            for each in series.choose_series(model, read, shows_rows)
        ],
        **_backtest(periods, scores, later_notes),
        # A dated or typed graph has no one count of a row's neighbours.
        **_errors(
            model,
            shows_rows,
            has_degree=not (read.tables or model.fitted_.is_dated),
        ),
    )


def render_page(
    template: str,
    read: Input,
    notes: list[str],
    failures: dict[str, str],
    shows_rows: bool,
    problems: Iterable[str] = (),
    centre: str | None = None,
    **parts: Any,
) -> str:
    """A template, with what every report says of its input.

    Args:
        problems: Warnings about the report itself.
        centre: The table to draw first, if none is predicted.
    """
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader('bestow_pyg.cli.report', ''),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(figure=figure, margin=margin, thousands='{:,}'.format)
    notes = [*dict.fromkeys(notes)]
    warnings = [
        *(x.removeprefix(WARNING) for x in notes if x.startswith(WARNING)),
        *(f'{x} failed and was left out: {failures[x]}' for x in failures),
        *problems,
    ]
    notes = [note for note in notes if not note.startswith(WARNING)]
    if not shows_rows:
        notes, warnings = (redact(x, read.schema) for x in (notes, warnings))
    return pages.get_template(template).render(
        warnings=warnings,
        notes=notes,
        shows_rows=shows_rows,
        columns=_describe(read, shows_rows),
        **_schema(read, centre or read.predicted),
        **parts,
    )


def _schema(read: Input, centre: str | None) -> dict[str, Any]:
    if not read.tables:
        return {'schema': None}
    return {
        'schema': schema_drawing.draw_schema(read.tables, centre),
        'box_width': schema_drawing.WIDTH,
        'line_height': schema_drawing.LINE,
    }


def _backtest(
    periods: pd.DataFrame | None, scores: Scores, notes: list[str]
) -> dict[str, Any]:
    if periods is None:
        return {'periods': None}
    lines = f'with {scores.graph}', f'without {scores.graph}'
    if scores.baseline:
        lines = 'the model', scores.baseline
        periods = periods.assign(
            score_without_graph=periods.get(scores.baseline)
        )
    elif scores.without_graph is None:
        periods = periods.drop(columns='score_without_graph')
    names = name_periods(periods['period'])
    plot = plots.backtest(periods, names, scores.label, lines)
    table = periods.assign(period=names).dropna(axis=1, how='all')
    fits = 'A new fit for each period, on the labels known by its start.'
    return {
        'periods': table.to_dict('records'),
        'backtest_plot': plot,
        'backtest_fits': ' '.join(notes) or fits,
    }


def _errors(
    model: StackedEnsemble, shows_rows: bool, has_degree: bool
) -> dict[str, Any]:
    """The plots of the model's errors on its held-out rows."""
    held_out = model.held_out_
    y, prediction, degree = held_out.y, held_out.prediction, held_out.degree
    is_class, is_pooled = model.task_ != 'regression', y.ndim > 1
    if is_pooled:
        y, prediction, degree = diagnostics.pool_targets(
            y, prediction, degree, are_flags=is_class
        )
    parts: dict[str, Any] = {
        'num_held_out': len(held_out.y),
        'is_pooled': is_pooled,
        'degree_plot': None,
        'gains_plot': None,
        'threshold': None,
    }
    if has_degree:
        bands = diagnostics.error_by_degree(y, prediction, degree)
        parts['degree_plot'] = plots.error_by_degree(bands, is_class)
    if is_class:
        names = model.class_names_ or [*map(str, model.classes_)]
        names = ['no', 'yes'] if is_pooled else names
        stated = diagnostics.calibration(y, prediction)
        parts['calibration_plot'] = plots.calibration(stated)
        chosen = prediction.argmax(1)
        if model.task_ == 'binary':
            yes = model.fitted_.target.positive
            cut = model.threshold_
            chosen = np.where(prediction[:, yes] > cut, yes, 1 - yes)
            parts |= {'threshold': cut, 'positive': names[yes]}
            parts |= _gains(
                y == yes, prediction[:, yes], held_out.sample_weight
            )
        parts['confusion'] = diagnostics.confusion(y, chosen, names)
    elif shows_rows:
        parts['scatter_plot'] = plots.predicted_against_actual(y, prediction)
    else:
        bands = diagnostics.actual_by_prediction(y, prediction)
        parts['scatter_plot'] = plots.actual_by_prediction(bands)
    return parts


def _gains(
    is_yes: np.ndarray, probability: np.ndarray, weights: np.ndarray | None
) -> dict[str, Any]:
    if not is_yes.any():
        return {}
    curve = diagnostics.gains(is_yes, probability, weights)
    return {
        'gains_plot': plots.gains(curve),
        'found_in_a_tenth': np.interp(0.1, curve['taken'], curve['found']),
        'is_weighted': weights is not None,
    }


def _describe(read: Input, shows_rows: bool) -> list[dict[str, Any]]:
    return [
        {
            'name': name,
            'type': kind,
            'gaps': int(cells.isna().sum()),
            'values': _span(cells.dropna(), kind, shows_rows),
        }
        for name, kind, cells in read.columns()
    ]


def _span(values: pd.Series, kind: str, shows_rows: bool) -> str:
    """A column's range, by which a misread shows at a glance.

    Its very ends are single cells, so by default it is a rounded inner range.
    """
    if values.empty:
        return ''
    is_few = not shows_rows and len(values) < diagnostics.MIN_POOLED_ROWS
    if is_few or kind not in ('number', 'date'):
        return f'{values.nunique():,} distinct'
    ends = values.quantile([0, 1] if shows_rows else [0.05, 0.95])
    if kind == 'date':
        layout = '%Y-%m-%d' if shows_rows else '%Y-%m'
        return ' to '.join(end.strftime(layout) for end in ends)
    if not shows_rows:
        # A year needs four digits.
        ends = [float(f'{x:.{4 if 1e3 <= x < 3e3 else 3}g}') for x in ends]
    return ' to '.join(
        f'{end:,.0f}' if 1e4 <= abs(end) < 1e15 else f'{end:.5g}'
        for end in ends
    )
