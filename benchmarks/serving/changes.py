"""What it costs a ``Predictor`` to correct, remove, save and load.

python -m benchmarks.serving.changes [--cases undated dated]
"""

import argparse
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import databases
from benchmarks.output import RESULTS, write_table
from benchmarks.serving.in_use import LateRows, Lines, rmse, timed
from bestow_pyg import Predictor, ShiftWarning, StackedEnsemble, read_database


def median_ms(work, calls) -> float:
    return 1000 * np.median([timed(work, *each)[1] for each in calls])


def undated(
    model: StackedEnsemble, name: str = 'county', count: int = 10
) -> Lines:
    """Labelled rows come one by one. Saving builds the graph afresh."""
    graph = LateRows(name, count)
    model.fit(data := graph.read())
    predictor, seconds = timed(Predictor, model, data)
    yield 'building, s', seconds
    asked = graph.early.query('split == "test"')[['id']][:200]
    before = predictor.predict(asked)['prediction']
    calls = [(graph.rows[i : i + 1], graph.one(i)[1]) for i in range(count)]
    yield 'a new row with its label, ms', median_ms(predictor.update, calls)
    after = predictor.predict(asked)['prediction']
    with tempfile.TemporaryDirectory() as folder:
        yield 'save, s', timed(predictor.save, folder)[1]
        yield 'load, s', timed(Predictor.load, folder)[1]
    exact = predictor.predict(asked)['prediction']
    yield 'RMS difference from a rebuild, before them', rmse(before, exact)
    yield 'and after them', rmse(after, exact)
    yield 'removing them, s', timed(predictor.remove, graph.rows[['id']])[1]
    left = predictor.predict(asked)['prediction']
    yield 'largest difference that they leave', abs(left - before).max()


def dated(
    model: StackedEnsemble, name: str = 'nycflights13', days: int = 60
) -> Lines:
    """Of the last week, rows are answered and added, and some then change."""
    tables, task = databases.tables(name), databases.describe_task(name)
    table = tables[task['predicted']]
    rows = table.source.sort_values(table.time, kind='stable')
    rows = rows.drop(columns='split')
    age = (rows[table.time].max() - rows[table.time]) / pd.Timedelta('1D')

    def read(part: pd.DataFrame, **options):
        own = {task['predicted']: replace(table, source=part)}
        return read_database(tables | own, **options)

    early, late = rows[age.between(7, days, 'right')], rows[age <= 7]
    model.fit(
        data := read(early, table=task['predicted'], target=task['targets'])
    )
    predictor, seconds = timed(Predictor, model, data)
    yield 'building, s', seconds
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always', ShiftWarning)
        for _, batch in late.groupby(
            late[table.time].rank(method='min') // 200
        ):
            predictor.predict(batch)
            predictor.update(batch)
    shifts = sum(x.category is ShiftWarning for x in caught)
    yield f'ShiftWarnings in {len(late):,} ordinary rows', shifts
    gone, other = late[-100::10], late[-95::10]
    other = other.assign(
        **{table.time: other[table.time] - pd.Timedelta('1h')}
    )
    for title, call, part in (
        ('redating', predictor.update, other),
        ('removing', predictor.remove, gone),
    ):
        calls = [(part[i : i + 1],) for i in range(len(part))]
        yield f'{title} one of the last 100 rows, ms', median_ms(call, calls)
    final = pd.concat([early, late.drop([*gone.index, *other.index]), other])
    expected = model.predict_table(read(final, like=model.table_options_))
    found = predictor.predict(final[-200:]).select_dtypes('float')
    apart = abs(found.to_numpy() - expected[found.columns][-200:].to_numpy())
    yield 'largest difference from predict on the final tables', apart.max()
    with tempfile.TemporaryDirectory() as folder:
        yield 'save, s', timed(predictor.save, folder)[1]
        yield 'load, s', timed(Predictor.load, folder)[1]


CASES = {'undated': undated, 'dated': dated}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--cases', nargs='+', choices=CASES, default=[*CASES])
    parser.add_argument('--preset', default='default')
    parser.add_argument('--out', type=Path, default=RESULTS / 'changes.md')
    args, lines = parser.parse_args(argv), []
    warnings.simplefilter('ignore')
    for case in args.cases:
        model = StackedEnsemble(preset=args.preset, verbose=False)
        lines += [(case, *line) for line in CASES[case](model)]
    write_table(
        pd.DataFrame(lines, columns=['case', 'figure', 'value']), args.out
    )


if __name__ == '__main__':
    main()
