"""How features become blocks: learned at the fit, repeated at prediction."""

import hashlib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import (
    Block,
    Kind,
    Origin,
    join_texts,
    to_tensor,
)
from bestow_pyg.data.columns.features import (
    Features,
    densify,
    name_x_columns,
    sparsify,
)
from bestow_pyg.data.columns.kinds import ColumnType
from bestow_pyg.data.columns.odd_cells import (
    OddCells,
    find_odd_columns,
    with_odd_cells_mended,
)
from bestow_pyg.data.columns.spellings import match_spellings, spell_plainly
from bestow_pyg.data.columns.tfidf import MAX_COMPONENTS, Tfidf, Tokenizer
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.data.targets.target import float32_offset
from bestow_pyg.utils.ranges import sample_evenly
from bestow_pyg.utils.storable import storable
from bestow_pyg.utils.workspace import by_rows, converted

MAX_LEVELS = 255
DAY_ZERO = pd.Timestamp('2020', tz='UTC')
_SEAL = 'sha256:'
_MAX_SAMPLED_TEXTS = 100_000
_NUMBER_TYPES = torch.float32, torch.float64, torch.int32, torch.int64


@storable('schema')
@dataclass(frozen=True, eq=False)
class Schema:
    """The encoding of each feature. Nothing here depends on a label.

    Attributes:
        offsets: For each number column, what is subtracted before the cast to
            float32.
        levels: For each category column, the values with a code of their own.
        pooled: For each category column, the rarer values that share one code.
        x_columns: The columns of ``x`` that are read, or ``None`` for all.
        odd: The columns that hold marks for a gap, or absurd values.
    """

    types: dict[str, ColumnType]
    offsets: dict[str, float]
    levels: dict[str, list[str]]
    pooled: dict[str, list[str]]
    x_width: int
    x_kind: Kind
    x_offsets: Tensor | None
    x_tfidf: Tfidf | None
    uses_text: bool
    tokenizer: Tokenizer
    text_tfidf: Tfidf | None
    x_columns: tuple[int, ...] | None
    odd: tuple[OddCells, ...]

    @classmethod
    def fit(
        cls,
        features: Features,
        rank: int = MAX_COMPONENTS,
        asked: Collection[tuple[str, str]] = (),
    ) -> 'Schema':
        """Text and a sparse ``x`` are summarised in ``rank`` columns.

        The ``asked`` pairs of a column and a level rank as the commonest.
        """
        types = features.column_types()
        offsets, levels, pooled = {}, {}, {}
        odd: list[OddCells] = []
        for name, kind in types.items():
            column = features.table[name]
            if kind == 'number':
                values = _numbers(column)
                odd += find_odd_columns(values[:, None], [name])
                offsets[name] = float32_offset(_mended(odd, name, values))
            elif kind == 'date':
                days = _date_parts(column)['day']
                odd += filter(None, [OddCells.of_days(name, days)])
            elif kind == 'category':
                codes, spellings = _factorized(column)
                counts = pd.Series(np.bincount(codes[codes >= 0]), spellings)
                counts = counts.groupby(level=0).sum()
                first = [level for column, level in asked if column == name]
                counts[counts.index.isin(first)] += len(codes)
                ranked = counts.sort_values(ascending=False, kind='stable')
                levels[name] = ranked.index[:MAX_LEVELS].tolist()
                pooled[name] = ranked.index[MAX_LEVELS:].tolist()
        x, x_offsets, x_tfidf = features.x, None, None
        if x is not None and features.x_is_sparse():
            x_tfidf = Tfidf.fit(sparsify(x), 1, rank)
        elif isinstance(x, Tensor) and x.dtype in _NUMBER_TYPES:
            odd += (in_x := find_odd_columns(x.detach().cpu().numpy()))
            if x.dtype in (torch.float64, torch.int64):
                exact = with_odd_cells_mended(x, in_x).cpu().numpy()
                x_offsets = as_tensor(
                    [float32_offset(c.astype(float)) for c in exact.T]
                )
        uses_text = features.text is not None
        tokenizer, text_tfidf = Tokenizer(), None
        if columns := _text_blocks(features, types, uses_text):
            texts = join_texts(columns)
            tokenizer = Tokenizer.fit(texts)
            sample = sample_evenly(texts, _MAX_SAMPLED_TEXTS)
            text_rank = min(rank, features.text_rank)
            text_tfidf = Tfidf.fit(tokenizer.count(sample), 2, text_rank)
        x_width = 0 if x is None else x.shape[1]
        return cls(
            types,
            offsets,
            levels,
            pooled,
            x_width,
            'vector' if x_width > MAX_COMPONENTS else 'number',
            x_offsets,
            x_tfidf,
            uses_text,
            tokenizer,
            text_tfidf,
            features.x_columns,
            tuple(odd),
        )

    def encode(self, features: Features, device: torch.device) -> list[Block]:
        self.check(features)
        blocks = self._table_blocks(features.table, device)
        if self.x_width:
            blocks += self._x_blocks(features.x, device)
        if self.text_tfidf:
            texts = _text_blocks(features, self.types, self.uses_text)
            counts = self.tokenizer.count(join_texts(texts))
            names = ', '.join(str(text.origin(0).column) for text in texts)
            origin = Origin(names, summary=('tf-idf',))
            blocks += texts
            blocks += self.text_tfidf.blocks('tf-idf', origin, counts, device)
        return blocks

    def with_gaps(self, features: Features) -> Features:
        """Adds each fitted feature that ``features`` lacks, left empty."""
        size, x, text = features.num_nodes, features.x, features.text
        lacking = [name for name in self.types if name not in features.table]
        if x is None and self.x_tfidf:
            x = scipy.sparse.csr_array((size, self.x_width), dtype=np.float32)
        elif x is None and self.x_width:
            x = torch.full((size, self.x_width), torch.nan, device='cpu')
        if text is None and self.uses_text:
            text = pd.Series([''] * size, dtype=object)
        table = features.table.assign(**dict.fromkeys(lacking))
        return replace(features, x=x, table=table, text=text)

    def with_only_spellings(self, kept: Callable[[str], set[str]]) -> 'Schema':
        """With a digest in place of each level that is not ``kept(column)``.

        It encodes as this one does.
        """
        levels, pooled = dict(self.levels), dict(self.pooled)
        for name in levels:
            same = match_spellings(kept(name), levels[name] + pooled[name])
            used = kept(name) | {*same.values()}
            for each in levels, pooled:
                each[name] = [
                    x if x in used else sealed(x) for x in each[name]
                ]
        return replace(self, levels=levels, pooled=pooled)

    def check(self, features: Features) -> None:
        """Raises if a fitted feature is missing."""
        missing = [name for name in self.types if name not in features.table]
        if missing:
            raise ValueError(
                f'The model was fitted with the columns {missing}, which '
                f'data.table lacks. Add them, empty if they are unknown.'
            )
        width = 0 if features.x is None else features.x.shape[1]
        if self.x_width not in (0, width):
            raise ValueError(
                f'The model was fitted with {self.x_width} columns in data.x, '
                f'but got {width}. Pass the same features.'
            )
        if self.uses_text and features.text is None:
            raise ValueError(
                'The model was fitted with data.text, which is missing. '
                'Pass one string a node, empty if it is unknown.'
            )

    def _table_blocks(
        self, table: pd.DataFrame, device: torch.device
    ) -> list[Block]:
        numbers: dict[Origin, np.ndarray] = {}
        codes, levels = {}, []
        for name, kind in self.types.items():
            if kind == 'number':
                column = _mended(self.odd, name, _numbers(table[name]))
                numbers[Origin(name)] = column - self.offsets[name]
            elif kind == 'date':
                parts = _date_parts(table[name])
                parts['day'] = _mended(self.odd, name, parts['day'])
                for part, column in parts.items():
                    numbers[Origin(name, summary=(part,))] = column
            elif kind == 'category':
                own, pooled = self.levels[name], self.pooled[name]
                found, spellings = _factorized(table[name])
                index = pd.Index(own + pooled, dtype=object)
                known = index.get_indexer(pd.Index(spellings, dtype=object))
                if new := [spellings[x] for x in np.flatnonzero(known < 0)]:
                    same = match_spellings(new, own + pooled)
                    if any(x.startswith(_SEAL) for x in new):
                        same |= {sealed(x): x for x in index}
                    others = [same.get(x) or sealed(x) for x in new]
                    known[known < 0] = index.get_indexer(others)
                code = np.append(known, -1)[found]
                codes[Origin(name)] = np.where(
                    code < 0, np.nan, code.clip(0, len(own))
                )
                levels.append(len(own) + bool(pooled))
        blocks = []
        if numbers:
            values = torch.stack(
                [to_tensor(x, device) for x in numbers.values()], 1
            )
            blocks.append(
                Block('numbers', 'number', values, origins=tuple(numbers))
            )
        if codes:
            values = to_tensor(np.column_stack([*codes.values()]), device)
            blocks.append(
                Block(
                    'categories',
                    'category',
                    values,
                    levels=tuple(levels),
                    origins=tuple(codes),
                )
            )
        return blocks

    def _x_blocks(
        self, x: Tensor | scipy.sparse.csr_array, device: torch.device
    ) -> list[Block]:
        if self.x_tfidf:
            x, origin = sparsify(x), Origin('x')
            amounts = Block('x amounts', 'amounts', x, origins=(origin,))
            return [*self.x_tfidf.blocks('x', origin, x, device), amounts]
        in_x = [each for each in self.odd if isinstance(each.column, int)]
        values = with_odd_cells_mended(densify(x), in_x)
        if self.x_offsets is not None:
            given, offsets = values, self.x_offsets.to(values.device)
            values = by_rows(
                lambda i: (given[i] - offsets).float(), *given.shape
            )
        values = converted(values, torch.float32).to(device)
        origins = tuple(map(Origin, name_x_columns(self.x_width)))
        if kept := self.x_columns:
            values = values[:, [*kept]]
            if len(origins) > 1:
                origins = tuple(origins[column] for column in kept)
        return [Block('x', self.x_kind, values, origins=origins)]


def _numbers(column: pd.Series) -> np.ndarray:
    parsed = column
    if column.dtype.kind not in 'iuf':
        parsed = pd.to_numeric(column, errors='coerce')
    values = parsed.to_numpy(np.float64, na_value=np.nan)
    too_large = np.abs(values) > np.finfo(np.float32).max
    if (unread := np.isnan(values) | too_large).any():
        _refuse(column, unread, 'finite numbers')
    return values


def _mended(
    odd: Iterable[OddCells], name: str, values: np.ndarray
) -> np.ndarray:
    return next((each(values) for each in odd if each.column == name), values)


def _date_parts(column: pd.Series) -> dict[str, np.ndarray]:
    dates = pd.to_datetime(column, errors='coerce', utc=True, format='ISO8601')
    _refuse(column, dates.isna().to_numpy(), 'dates')
    days = (dates - DAY_ZERO) / pd.Timedelta(days=1)
    parts = {
        'day': days,
        'month': dates.dt.month,
        'weekday': dates.dt.day_of_week,
        'hour': dates.dt.hour,
    }
    return {
        name: part.to_numpy(np.float64, na_value=np.nan)
        for name, part in parts.items()
    }


def _refuse(column: pd.Series, unread: np.ndarray, expected: str) -> None:
    if len(rows := np.flatnonzero(unread & ~pd.isna(column.array))):
        raise ValueError(
            f'Column {column.name!r} must hold {expected}, but row {rows[0]} '
            f'holds {column.iloc[rows[0]]!r}. Correct it, or leave it empty.'
        )


def sealed(level: str) -> str:
    """A digest, which is encoded as ``level`` is."""
    if level.startswith(_SEAL):
        return level
    digest = hashlib.sha256(level.encode(errors='replace')).hexdigest()
    return _SEAL + digest[:32]


def _factorized(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Codes, and their values as text. 7 and 7.0 share a code."""
    codes, values = pd.factorize(column)
    spellings = values.to_numpy(object).tolist()
    if pd.api.types.infer_dtype(spellings) != 'string':
        spellings = [*map(spell_plainly, values.tolist())]
    return codes, spellings


def _as_strings(column: pd.Series) -> pd.Series:
    codes, spellings = _factorized(column)
    return pd.Series(np.array([*spellings, None], dtype=object)[codes])


def _text_blocks(
    features: Features, types: dict[str, ColumnType], uses_text: bool
) -> list[Block]:
    columns = [('text', 'text', features.text)] if uses_text else []
    for name, kind in types.items():
        if kind == 'text':
            columns.append((f'text of {name}', name, features.table[name]))
    return [
        Block(
            key,
            'text',
            _as_strings(column).fillna('').str.strip().to_numpy(object),
            origins=(Origin(name),),
        )
        for key, name, column in columns
    ]
