"""``report.html``: one page that needs no other file."""

from typing import Any

import jinja2
import pandas as pd
from torch_geometric.data import Data

from bestow_pyg.cli import diagnostics, plots
from bestow_pyg.cli.scores import Scores, figure
from bestow_pyg.stacking.ensemble import StackedEnsemble
from bestow_pyg.tables.notes import WARNING


def render_report(
    model: StackedEnsemble, data: Data, scores: Scores, importance: bool
) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader('bestow_pyg.cli', ''),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(figure=figure, thousands='{:,}'.format)
    hidden = int(data.hidden_mask.sum()) if 'hidden_mask' in data else 0
    table = data.table.head(data.num_nodes - hidden)
    notes = list(dict.fromkeys([*data.notes, *model.notes_]))
    warnings = [
        n.removeprefix(WARNING) for n in notes if n.startswith(WARNING)
    ]
    warnings += [
        f'{name} failed and was left out: {message}'
        for name, message in model.failures_.items()
    ]
    ranking = None
    if importance:
        try:
            ranking = diagnostics.importance(model, data).to_dict('records')
        except (ValueError, MemoryError) as error:
            warnings.append(f'Importance could not be measured: {error}')
    return pages.get_template('report.html.jinja').render(
        target=', '.join(data.target_names),
        task=model.task_,
        preset=model.preset if isinstance(model.preset, str) else None,
        num_rows=len(table),
        num_known=int(data.train_mask.sum()),
        scores=scores,
        warnings=warnings,
        notes=[note for note in notes if not note.startswith(WARNING)],
        columns=_describe(table, data.column_types),
        leaderboard=model.leaderboard().to_dict('records'),
        importance=ranking,
        max_measured=diagnostics.MAX_MEASURED_COLUMNS,
        **_errors(model),
    )


def _errors(model: StackedEnsemble) -> dict[str, Any]:
    """The plots of how the model did on rows that it was not tuned to."""
    held_out = model.held_out_
    y, prediction, degree = held_out.y, held_out.prediction, held_out.degree
    is_class, is_pooled = model.task_ != 'regression', y.ndim > 1
    if is_pooled:
        y, prediction, degree = diagnostics.pool_targets(
            y, prediction, degree, are_flags=is_class
        )
    bands = diagnostics.error_by_degree(y, prediction, degree)
    parts: dict[str, Any] = {
        'num_held_out': len(held_out.y),
        'is_pooled': is_pooled,
        'degree_plot': plots.error_by_degree(bands, is_class),
    }
    if is_class:
        names = model.class_names_ or [*map(str, model.classes_)]
        names = ['no', 'yes'] if is_pooled else names
        stated = diagnostics.calibration(y, prediction)
        parts['calibration_plot'] = plots.calibration(stated)
        parts['confusion'] = diagnostics.confusion(
            y, prediction.argmax(1), names
        )
    else:
        parts['scatter_plot'] = plots.predicted_against_actual(y, prediction)
    return parts


def _describe(
    table: pd.DataFrame, types: dict[str, str]
) -> list[dict[str, Any]]:
    return [
        {
            'name': name,
            'type': types[name],
            'gaps': int(column.isna().sum()),
            'values': _span(column.dropna(), types[name]),
        }
        for name, column in table.items()
    ]


def _span(values: pd.Series, kind: str) -> str:
    """A column's range, by which a misread shows at a glance."""
    if kind == 'number':
        ends = values.min(), values.max()
        return ' to '.join(
            f'{end:,.0f}' if 1e4 <= abs(end) < 1e15 else f'{end:.5g}'
            for end in ends
        )
    if kind == 'date':
        return f'{values.min():%Y-%m-%d} to {values.max():%Y-%m-%d}'
    return f'{values.nunique():,} distinct'
