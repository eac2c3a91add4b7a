"""The real databases that benchmarks and tests read.

They lie beside the real graphs. A task with a horizon becomes the table
``labels``; any other task's columns join its own table.
"""

from dataclasses import replace
from typing import Literal

import pandas as pd
import scipy.sparse
from torch_geometric.data import HeteroData

from benchmarks import graphs
from bestow_pyg import Table, read_database

Protocol = Literal['rolling', 'frozen']

TYPED = ('hgb_imdb', 'hgb_acm', 'blogcatalog', 'county_multi')
TIMED = ('nycflights13', 'rel_f1', 'bitcoin_otc')
LABELS = 'labels'
# RelBench's test period starts here, and its protocol hides all later rows.
_FROZEN_AT = {'rel_f1': pd.Timestamp('2010-01-01')}


def describe_task(name: str, task: str | None = None) -> dict:
    """The task's name, targets, metric and table. By default, the first's."""
    tasks = graphs.describe(name)['tasks']
    task = task or next(iter(tasks))
    found = tasks[task]
    predicted = LABELS if found['horizon_days'] else found['table']
    return {**found, 'name': task, 'predicted': predicted}


def load(
    name: str, task: str | None = None, protocol: Protocol = 'rolling'
) -> HeteroData:
    found = describe_task(name, task)
    return read_database(
        tables(name, task, protocol),
        table=found['predicted'],
        target=found['targets'],
        task=found['task'],
        split='split',
    )


def tables(
    name: str, task: str | None = None, protocol: Protocol = 'rolling'
) -> dict[str, Table]:
    """The database's tables, with the task's labels and split among them."""
    if protocol != 'rolling' and (
        protocol != 'frozen' or name not in _FROZEN_AT
    ):
        raise ValueError(f'{name} has no protocol {protocol!r}.')
    cutoff = _FROZEN_AT[name] if protocol == 'frozen' else None
    found = {
        table: _read_table(name, table, meta, cutoff)
        for table, meta in graphs.describe(name)['tables'].items()
    }
    meta = describe_task(name, task)
    path = graphs.ROOT / name / 'tasks' / f'{meta["name"]}.parquet'
    labels = pd.read_parquet(path)
    if meta['horizon_days']:
        found[LABELS] = Table(
            labels,
            key=(),
            time=meta['time'],
            links={meta['id']: meta['table']},
            known_at=f'{meta["horizon_days"]}D',
        )
    else:
        found[meta['table']] = _with_labels(found[meta['table']], labels, meta)
    return found


def _read_table(
    name: str, table: str, meta: dict, cutoff: pd.Timestamp | None
) -> Table:
    folder = graphs.ROOT / name / 'tables'
    frame = pd.read_parquet(folder / f'{table}.parquet')
    if cutoff is not None and meta['time']:
        frame = frame[frame[meta['time']] <= cutoff]
    features = None
    if meta['features']:
        features = scipy.sparse.load_npz(folder / meta['features'])
    return Table(
        frame,
        key=tuple(meta['key'].split(',')) if meta['key'] else (),
        time=meta['time'] or False,
        links={
            tuple(columns.split(',')): parent
            for columns, parent in meta['links'].items()
        },
        known_later=meta['known_later'],
        features=features,
    )


def _with_labels(table: Table, labels: pd.DataFrame, meta: dict) -> Table:
    labels = labels.drop(columns=meta['time'] or [])
    whole = labels[meta['targets']].select_dtypes('integer')
    labels = labels.astype(dict.fromkeys(whole, 'Int64'))
    frame = table.source.merge(labels, on=meta['id'], how='left')
    if 'known_at' not in labels:
        return replace(table, source=frame)
    # That time is the label's: it does not say when these are all known.
    frame = frame.drop(columns=table.known_later)
    return replace(table, source=frame, known_later=(), known_at='known_at')
