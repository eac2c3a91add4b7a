"""The studies of accuracy: which runs each needs, and its tables."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks.lgnn import published
from benchmarks.lgnn.log import results
from benchmarks.lgnn.protocol import Run, plan

Tables = Iterator[tuple[str, pd.DataFrame]]

NAMES = {'base': '{}', 'film': '{}-FiLM', 'local': 'L{}'}
LEVELS = {
    'base': 'neither',
    'node': 'node level',
    'edge': 'edge level',
    'local': 'both',
}
SPREADS = ['node_scale', 'node_shift', 'edge_scale', 'edge_shift']
# Pairs of the regulariser's weight and the localizing weights' decay.
STRENGTHS = [(0, 1), (1, 1), (100, 1), (1, 0.03), (1, 5e-4), (0, 5e-4)]


@dataclass(frozen=True)
class Scope:
    graphs: list[str]
    families: list[str]
    seeds: int
    schedule: dict[str, float]  # In place of the planned epochs or rate.
    out: Path

    def runs(self, variants: list[str]) -> list[Run]:
        return [
            plan(graph, family, variant, seed, **self.schedule)
            for graph, seed, family, variant in product(
                self.graphs, range(self.seeds), self.families, variants
            )
        ]

    def results(self, runs: list[Run]) -> pd.DataFrame:
        return results(runs, self.out / 'runs.csv')


def accuracy(scope: Scope) -> Tables:
    """Base, FiLM and localized models, the published score in brackets."""
    rows = scope.results(scope.runs([*NAMES]))
    rows['model'] = [
        NAMES[row.variant].format(row.family) for row in rows.itertuples()
    ]
    for score, by_model in published.SCORES.items():
        table = _summarise(rows, 'model', 'graph', score)
        for graph in set(published.GRAPHS) & set(scope.graphs):
            column = published.GRAPHS.index(graph)
            table[graph] += [f' ({by_model[m][column]})' for m in table.model]
        yield score, table

    local = rows[rows.variant == 'local'].groupby(
        ['graph', 'model'], sort=False
    )
    yield 'spread', local[SPREADS].mean().round(4).reset_index()


def levels(scope: Scope) -> Tables:
    """Each level alone, beside neither and both."""
    rows = scope.results(scope.runs([*LEVELS]))
    rows['model'] = rows.family + ' on ' + rows.graph
    rows['levels'] = rows.variant.map(LEVELS)
    yield 'levels', _summarise(rows, 'model', 'levels', 'accuracy')


def regulariser(scope: Scope) -> Tables:
    """Accuracy and localization as the two restraints on it change."""
    runs = [
        replace(run, penalty_weight=float(weight), local_decay=float(decay))
        for run in scope.runs(['local'])
        for weight, decay in STRENGTHS
    ]
    keys = ['graph', 'family', 'penalty_weight', 'local_decay']
    groups = scope.results(runs).groupby(keys, sort=False)
    scores = groups[['validation', 'accuracy']].agg(_mean_and_deviation)
    spreads = groups[SPREADS].mean().round(4)
    yield 'regulariser', scores.join(spreads).reset_index()


def _summarise(
    rows: pd.DataFrame, index: str, columns: str, score: str
) -> pd.DataFrame:
    table = rows.pivot_table(
        score, index, columns, aggfunc=_mean_and_deviation, sort=False
    )
    return table.reset_index()


def _mean_and_deviation(scores: pd.Series) -> str:
    deviation = f' ± {scores.std():.1f}' if len(scores) > 1 else ''
    return f'{scores.mean():.1f}{deviation}'
