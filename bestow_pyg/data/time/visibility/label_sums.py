"""Columns that are made from a group's labels, such as a store's mean."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import poisson

from bestow_pyg.data.time.spans import DAY
from bestow_pyg.data.time.visibility.group_cells import (
    Cell,
    cells_of,
    repeated_cells,
    whole_groups,
)
from bestow_pyg.data.time.visibility.past_rows import (
    FEW_VALUES,
    MIN_GROUPS,
    Finding,
    Grouping,
    PastRows,
    sample_positions,
)

_SUMS_UP = 'it sums up the labels'
_MIN_Z = 3.5
_MIN_ROWS = 15
_LAST_LABEL, _LEAD_OF_LAST_LABEL = 0.5, 0.3
# As a share of the standard error of a group's mean.
_ROUNDING = 0.1
_MAX_COLUMNS = 50
_CHANCE = 1e-3
_SHORTFALL, _CHANCE_OF_SHORTFALL = 0.8, 0.15


def find_label_sums(past: PastRows) -> Iterator[Finding]:
    """The columns that fit a group's labels better than any trait could."""
    graph = past.graph
    groupings = [*past.groupings]
    if graph.is_dated and graph.dates:
        days = pd.factorize(graph.rows.times.clip(-1e18, 1e18) // DAY)[0]
        groupings.append(Grouping(None, days))
    for grouping in groupings:
        codes = grouping.codes
        rows = whole_groups(codes, past.labels.index.to_numpy())
        nodes, groups = np.unique(codes[rows], return_inverse=True)
        if (np.bincount(groups) > 1).sum() < MIN_GROUPS:
            continue
        cells = repeated_cells(past, codes, rows)
        shared = {*cells}
        if grouping.name not in (None, graph.predicted):
            cells |= cells_of(past, str(grouping.name), nodes, True)
        for y in _as_numbers(past, rows) if cells else ():
            yield from _in_groups(past, cells, shared, y, groups)
    yield from _by_value(past)


def _as_numbers(past: PastRows, rows: np.ndarray) -> Iterator[pd.Series]:
    for y, are_classes in past.targets:
        y = y.reindex(rows)
        if y.nunique() > 1:
            yield y
        if are_classes and y.nunique() > 2:
            yield (y == y.mode()[0]).astype(float).where(y.notna())


def _in_groups(
    past: PastRows,
    cells: dict[Cell, pd.Series],
    shared: set[Cell],
    y: pd.Series,
    groups: np.ndarray,
) -> Iterator[Finding]:
    """``shared`` are the rows' own cells that are alike in each group."""
    exact = _GroupedLabels(y, groups)
    y = y if y.nunique() <= FEW_VALUES else y.clip(*y.quantile([0.005, 0.995]))
    labels = _GroupedLabels(y, groups)
    for (key, column), values in cells.items():
        if (inputs := _inputs(values, labels.sizes)) is None:
            continue
        may_change = not past.graph.store(key).is_timeless
        # The mean of any good predictor of each row goes with their total.
        is_mean = key == past.graph.predicted and (key, column) not in shared
        if (
            exact.are_written_in(values)
            or exact.are_flagged_in(values)
            or (
                not (is_mean and column is not None)
                and labels.are_summed_in(inputs)
                and _without_shared_effects(past, y, groups).are_summed_in(
                    inputs
                )
            )
        ):
            yield Finding(key, column, _SUMS_UP)
        elif may_change and past.graph.is_dated and labels.end_in(inputs):
            yield Finding(key, column, 'it follows the last label')


def _by_value(past: PastRows) -> Iterator[Finding]:
    """A mean by a key that the table lacks equals that of its own rows."""
    rows, key = past.labels.index.to_numpy(), past.graph.predicted
    sample = past.cells(key, rows[sample_positions(len(rows))]).select_dtypes(
        'floating'
    )
    repeats = sample.columns[sample.nunique() < 0.75 * len(sample)]
    if not len(repeats):
        return
    targets = [*_as_numbers(past, rows)]
    for name, column in past.cells(key, rows)[repeats[:_MAX_COLUMNS]].items():
        groups, values = pd.factorize(column, use_na_sentinel=False)
        steps = np.diff(np.sort(values.dropna()))
        # The mean label may follow a dose or a week, which are evenly spaced.
        if len(values) < MIN_GROUPS or np.allclose(steps, steps[0]):
            continue
        if any(
            _GroupedLabels(y, groups).are_written_in(pd.Series(values))
            for y in targets
        ):
            yield Finding(key, str(name), _SUMS_UP)


def _without_shared_effects(
    past: PastRows, y: pd.Series, groups: np.ndarray
) -> '_GroupedLabels':
    """Takes out what every group goes through alike, such as the seasons.

    That too makes one label high where another of its group is low.
    """
    rows = y.index.to_numpy()
    cells = past.cells(past.graph.predicted, rows).iloc[:, :_MAX_COLUMNS]
    for factor in past.graph.rows.times[rows], *(cells[x] for x in cells):
        codes = pd.factorize(factor, use_na_sentinel=False)[0]
        if 0 < codes.max() < len(codes) / _MIN_ROWS:
            effect = y.groupby(codes).transform('mean')
            by = effect.groupby(groups)
            if by.mean().var() < (by.var() / by.size()).mean() / 4:
                y = y - effect
    return _GroupedLabels(y, groups)


def _inputs(column: pd.Series, sizes: np.ndarray) -> np.ndarray | None:
    """A column with one cell a group, as the inputs of a linear fit."""
    if column.nunique(dropna=False) < 2:
        return None
    if column.dtype.kind in 'iuf':
        values = column.to_numpy(float, na_value=np.nan)
        gaps = ~np.isfinite(values)
        values = np.where(gaps, 0, values)
        parts = [gaps, values, values / sizes.clip(1)]
    elif column.nunique() <= min(FEW_VALUES, len(column) // 10):
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        parts = [codes == code for code in range(1, codes.max() + 1)]
    elif column.isna().any():
        parts = [column.isna().to_numpy()]
    else:
        return None
    inputs = np.column_stack(parts).astype(float)
    inputs = (inputs - inputs.mean(0)) / inputs.std(0).clip(1e-12)
    return np.column_stack([np.ones(len(inputs)), inputs])


class _GroupedLabels:
    """Labels in order of time, each with the number of its group."""

    def __init__(self, labels: pd.Series, groups: np.ndarray) -> None:
        count, filled = groups.max() + 1, np.isfinite(labels.to_numpy())
        y, groups = labels.to_numpy()[filled], groups[filled]
        self.sizes = np.bincount(groups, minlength=count)
        self.sums = np.bincount(groups, y, count)
        self.means = self.sums / self.sizes.clip(1)
        self.within = np.bincount(groups, (y - self.means[groups]) ** 2, count)
        self.first, self.last = np.zeros(count), np.zeros(count)
        self.first[groups[::-1]], self.last[groups] = y[::-1], y
        self.unusual = np.bincount(groups, y > y.min(), count)
        self.repeated = self.sizes > 1

    def are_written_in(self, column: pd.Series) -> bool:
        """Whether it is their mean or their sum, to within rounding."""
        if column.dtype.kind not in 'iuf':
            return False
        values = column.to_numpy(float, na_value=np.nan)
        kept = (self.within > 1e-9 * self.sums * self.means) & ~np.isnan(
            values
        )
        if len(np.unique(values[kept])) < MIN_GROUPS:
            return False
        values, sizes = values[kept], self.sizes[kept]
        errors = (self.within[kept] / (sizes - 1) / sizes) ** 0.5
        # Classes are numbered from 0, and in either order.
        offsets = (
            sign * mean - self.means[kept]
            for mean in (values, values / 100, values / sizes)
            for sign in (1, -1)
        )
        return any(
            (abs(x - np.median(x)) < _ROUNDING * errors).mean() > 0.9
            for x in offsets
        )

    def are_flagged_in(self, column: pd.Series) -> bool:
        """Whether it is set for just the groups that ever have a high label.

        A trait would leave more groups that have it without one, by chance.
        """
        flag = column.notna() if column.nunique() != 2 else column
        codes = pd.factorize(flag)[0]
        has_any, labelled = self.unusual > 0, self.sizes > 0
        is_set = (codes == codes[has_any.argmax()]) & labelled
        if has_any[~is_set].any() or (labelled & ~is_set).sum() < MIN_GROUPS:
            return False
        sizes = self.sizes[is_set]
        rate = self.unusual.sum() / sizes.sum()
        expected = ((1 - rate) ** sizes).sum()
        found = (~has_any[is_set]).sum()
        # Later labels set the flag too, so a clear shortfall needs less proof.
        is_short = found < _SHORTFALL * expected
        chance = _CHANCE_OF_SHORTFALL if is_short else _CHANCE
        return bool(poisson.cdf(found, expected) < chance)

    def are_summed_in(self, inputs: np.ndarray) -> bool:
        """Whether, given ``inputs``, a group's labels go against each other.

        Given a trait they are independent or alike. Given their total, one
        being high means that the others are low.
        """
        return (
            self.repeated.sum() >= _MIN_ROWS
            and self._likeness(inputs) < -_MIN_Z
            # Unless they always do, as the runners of a race that one wins.
            and self._likeness(inputs[:, :1]) >= -_MIN_Z + 1
        )

    def end_in(self, inputs: np.ndarray) -> bool:
        """Whether ``inputs`` fit the last labels far better than the first."""
        inputs = inputs[self.repeated]
        if len(inputs) < _MIN_ROWS * inputs.shape[1]:
            return False
        first, last = (
            _fit(inputs, y[self.repeated]) for y in (self.first, self.last)
        )
        lead = max(_LEAD_OF_LAST_LABEL, _MIN_Z / len(inputs) ** 0.5)
        return last > _LAST_LABEL and last - first > lead

    def _likeness(self, inputs: np.ndarray) -> float:
        """The z-score of the covariance of residuals within groups."""
        sizes, root = self.sizes.clip(1), np.sqrt(self.sizes)
        weights = np.linalg.lstsq(inputs * root[:, None], self.means * root)[0]
        errors = self.means - inputs @ weights
        products = (sizes - 1) * errors**2 - self.within / sizes
        products = products[self.repeated]
        return float(products.sum() / max(np.linalg.norm(products), 1e-9))


def _fit(inputs: np.ndarray, y: np.ndarray) -> float:
    """The correlation of ``y`` with its linear fit."""
    if not y.std():
        return 0.0
    return float((inputs @ np.linalg.lstsq(inputs, y)[0]).std() / y.std())
