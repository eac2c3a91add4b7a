"""What a peer is given of a dated database, and its joined table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.peers import boosting

TIME, KNOWN_AT = '_time', '_known_at'
MAX_CATEGORIES = 255
_OBJECTIVES = {
    'roc_auc': {'objective': 'binary', 'metric': 'auc'},
    'mae': {'objective': 'l1'},
}


@dataclass(frozen=True)
class Frame:
    """One table, with its keys and times apart from its features.

    Args:
        columns: The numbers, dates and categories. Ids and text are left out.
        links: For each foreign key, the parent's name and rows; -1 for none.
        times: ``TIME`` if the rows are dated, and ``KNOWN_AT`` for ``later``.
        later: The columns that are filled in after a row's time.
    """

    columns: pd.DataFrame
    links: dict[str, tuple[str, np.ndarray]]
    times: pd.DataFrame
    later: list[str]


@dataclass(frozen=True)
class TimedTask:
    """A dated database, whose label is one of the ``later`` columns."""

    frames: dict[str, Frame]
    predicted: str
    target: str
    split: np.ndarray
    metric: str

    @classmethod
    def from_tables(
        cls,
        tables: dict[str, Any],
        predicted: str,
        target: str,
        metric: str,
        replays: bool,
    ) -> 'TimedTask':
        """Unless it ``replays`` the test labels, it does not hold them."""
        frames = {}
        split = tables[predicted].source['split'].fillna('').to_numpy()
        for name, table in tables.items():
            source = table.source.reset_index(drop=True)
            later = list(table.known_later)
            if name == predicted:
                labels = source[target].astype(float)
                source[target] = labels.where(replays | (split != 'test'))
                source, later = source.drop(columns='split'), [*later, target]
            frames[name] = _frame(source, table, later, tables)
        return cls(frames, predicted, target, split, metric)

    def rows(self, *parts: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.split, parts))

    def joined(self, name: str | None = None, depth: int = 2) -> pd.DataFrame:
        """Each row's columns, hour and weekday, its parents' and theirs."""
        frame = self.frames[name or self.predicted]
        blocks = [frame.columns.drop(columns=frame.later)]
        for link, (parent, rows) in frame.links.items() if depth else ():
            block = self.joined(parent, depth - 1).reindex(rows)
            if len(self.frames[parent].columns) <= 20 * MAX_CATEGORIES:
                block['_row'] = pd.Series(rows).where(rows >= 0).array
                block = block.astype({'_row': 'category'})
            blocks.append(block.reset_index(drop=True).add_prefix(f'{link}.'))
        table = pd.concat(blocks, axis=1)
        if name:
            return table
        time = frame.times[TIME]
        for column in table.select_dtypes('datetime'):
            table[column] = (time - table[column]).dt.days
        return table.assign(_hour=time.dt.hour, _weekday=time.dt.day_of_week)

    def boost(self, x: pd.DataFrame, threads: int) -> np.ndarray:
        """LightGBM's prediction for each row of ``x``."""
        return boosting.fit_predict(
            x,
            self.frames[self.predicted].columns[self.target].to_numpy(),
            self.rows('train'),
            self.rows('val'),
            _OBJECTIVES[self.metric],
            threads,
            refit=True,
        )


def _frame(
    source: pd.DataFrame, table: Any, later: list[str], tables: dict[str, Any]
) -> Frame:
    links, used = {}, [*_names(table.key), table.time]
    for key, parent in (table.links or {}).items():
        found = tables[parent]
        ids = pd.MultiIndex.from_frame(found.source[_names(found.key)])
        rows = ids.get_indexer(pd.MultiIndex.from_frame(source[_names(key)]))
        links['_'.join(_names(key))] = parent, rows
        used += _names(key)
    times = pd.DataFrame(index=source.index)
    if table.time:
        times[TIME] = source[table.time]
    if later and table.known_at in source:
        times[KNOWN_AT] = source[table.known_at]
        used.append(table.known_at)
    elif later:
        times[KNOWN_AT] = times[TIME] + pd.Timedelta(table.known_at or '1ms')
    columns = source.drop(columns=[x for x in source if x in used])
    for name in columns.select_dtypes(exclude=['number', 'bool', 'datetime']):
        if columns[name].nunique() <= MAX_CATEGORIES:
            columns[name] = columns[name].astype('category')
        else:
            del columns[name]
    return Frame(columns, links, times, later)


def _names(key: str | tuple[str, ...] | None) -> list[str]:
    return [key] if isinstance(key, str) else list(key or ())
