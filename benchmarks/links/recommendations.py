"""The top 10 for each customer, beside other recommenders.

No method sees an event after the test's start. Each peer's setting is chosen
on the period before it. Seconds cover reading, tuning, fitting and
recommending to all, but not imports. Runs are appended to
``recommendations.csv`` under ``--out``, and are not run again.

amazon_beauty     Each user's last purchase, among all items that the user
                  has not had, by hits@10.
complete_journey  What each household buys in the 28 days after 2017-12-03,
                  by map@10.
shop              The last 28 days of a generated shop, by map@10.

fast, default    LinkEnsemble with that preset.
popular          The most bought, with older purchases fading.
own_history      The same among the customer's own.
item_neighbours  implicit's cosine or BM25 neighbours, 100 for each item.
als              implicit's alternating least squares, with 128 factors.
lightgcn         PyG's LightGCN, with 64 channels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric import metrics

from benchmarks import comparison, graphs
from benchmarks.links.recommenders import RECOMMENDERS, TOP, Past
from benchmarks.stopwatch import Stopwatch
from bestow_pyg import LinkEnsemble, Table, read_database
from bestow_pyg.datasets import generate_shop

METHODS = ('fast', 'default', *RECOMMENDERS)
_METRICS = {'hits@10': metrics.LinkPredHitRatio, 'map@10': metrics.LinkPredMAP}


@dataclass(frozen=True)
class Task:
    read: Callable[[], dict[str, pd.DataFrame]]
    events: str
    ends: tuple[str, str]
    time: str
    as_of: Any
    horizon: Any
    metric: str
    repeats: bool


def _files(name: str) -> Callable[[], dict[str, pd.DataFrame]]:
    paths = (graphs.ROOT / name / 'tables').glob
    return lambda: {x.stem: pd.read_parquet(x) for x in sorted(paths('*'))}


TASKS = {
    'amazon_beauty': Task(
        _files('amazon_beauty'),
        'events',
        ('user_id', 'item_id'),
        'step',
        -2,
        1,
        'hits@10',
        False,
    ),
    'complete_journey': Task(
        _files('complete_journey'),
        'transactions',
        ('household_id', 'product_id'),
        'transaction_timestamp',
        pd.Timestamp('2017-12-03'),
        pd.Timedelta('28D'),
        'map@10',
        True,
    ),
    'shop': Task(
        lambda: generate_shop(600, taste=0.7),
        'orders',
        ('customer_id', 'product_id'),
        'ordered_at',
        pd.Timestamp('2025-05-26'),
        pd.Timedelta('28D'),
        'map@10',
        True,
    ),
}


class Log:
    """A task's events by position."""

    def __init__(self, task: Task, events: pd.DataFrame) -> None:
        codes, self.ids = zip(
            *(pd.factorize(events[x]) for x in task.ends), strict=True
        )
        self.task, self.ends = task, np.stack(codes)
        self.age = ((task.as_of - events[task.time]) / task.horizon).to_numpy(
            float
        )

    def past(self, back: int) -> Past:
        """As of so many horizons before the test."""
        rows, shape = self.age >= back, (len(self.ids[0]), len(self.ids[1]))
        return Past(
            self.ends[:, rows], self.age[rows] - back, shape, self.task.repeats
        )

    def score(self, lists: np.ndarray, back: int) -> float:
        rows = (self.age < back) & (self.age >= back - 1)
        true = torch.from_numpy(np.unique(self.ends[:, rows], axis=1))
        metric = _METRICS[self.task.metric](TOP)
        metric.update(torch.from_numpy(lists), true)
        return float(metric.compute())


def _ours(
    task: Task, tables: dict, log: Log, preset: str
) -> tuple[float, np.ndarray, str]:
    schema = {task.events: Table(time=task.time)}
    data = read_database(tables, schema=schema, as_of=task.as_of)
    model = LinkEnsemble(preset, task.metric, TOP, verbose=False)
    source, target = task.ends
    model.fit(
        data,
        events=task.events,
        source=source,
        target=target,
        horizon=task.horizon,
    )
    found = model.recommend()
    rows, targets = (
        ids.get_indexer(found[x])
        for ids, x in zip(log.ids, ('source', 'target'), strict=True)
    )
    # A target that never has an event gets a position that no link has.
    lists = np.full((len(log.ids[0]), TOP), len(log.ids[1]))
    is_known = (rows >= 0) & (targets >= 0)
    lists[rows[is_known], found['rank'][is_known] - 1] = targets[is_known]
    note = (
        f'candidates hold {model.candidate_recall_:.0%}, '
        f'coverage {model.coverage_:.0%}'
    )
    return model.score_, lists, note


def _peer(log: Log, method: str) -> tuple[float, np.ndarray, str]:
    tried = RECOMMENDERS[method](log.past(1), None)
    scored = [(log.score(lists, 1), setting) for setting, lists in tried]
    score, chosen = max(scored, key=lambda pair: pair[0])
    _, lists = next(RECOMMENDERS[method](log.past(0), chosen))
    return score, lists, ', '.join(f'{x} {y}' for x, y in chosen.items())


def run(name: str, method: str) -> list[dict]:
    task, watch = TASKS[name], Stopwatch()
    if method == 'own_history' and not task.repeats:
        return []
    tables = task.read()
    log = Log(task, tables[task.events])
    if method in RECOMMENDERS:
        validation, lists, note = _peer(log, method)
    else:
        validation, lists, note = _ours(task, tables, log, method)
    seconds = watch.read()['cpu_seconds']
    return [
        {
            'metric': task.metric,
            'validation': validation,
            'test': log.score(lists, 0),
            'CPU s': seconds,
            'note': note,
        }
    ]


def main(argv: list[str] | None = None) -> pd.DataFrame:
    args = comparison.make_parser(__doc__, [*TASKS], METHODS).parse_args(argv)
    return comparison.compare('recommendations', run, args, [*TASKS], METHODS)


if __name__ == '__main__':
    main()
