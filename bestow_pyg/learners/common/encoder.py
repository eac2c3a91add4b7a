"""Encoding dense blocks for learners that take no NaN or category codes."""

from collections import defaultdict
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block, Origin
from bestow_pyg.data.problem import Rows
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners.common.movable import Movable
from bestow_pyg.sparse.jit import kernel
from bestow_pyg.utils.storable import storable
from bestow_pyg.utils.workspace import by_rows

_SAMPLE_ROWS = 10_000
_NUM_QUANTILES = 64
_MAX_RANKED_WIDTH = 64
_SKEWED = 1.0
# The least step between quantiles, as a share of the median one.
_MIN_STEP = 0.01
_CLIP = 4.0
_AMOUNT_ROOM = 2.0
_COMMON_ROWS = 30
FEW_LEVELS = 384
_MANY_LEVELS = 1024
# On so few rows, the calls for each block cost more than their work.
_FEW_ROWS = 128
_MANY_ROWS = 2048


@storable('encoder.one_hot')
@dataclass(frozen=True, eq=False)
class OneHot:
    """One column for each (column, code) pair that training saw twice."""

    columns: Tensor
    codes: Tensor

    @classmethod
    def fit(cls, x: Tensor, most: int | None = None) -> 'OneHot':
        """Keeps at most ``most`` pairs, the commonest ones."""
        columns, codes, sizes = [], [], []
        for index, column in enumerate(x.T):
            seen, counts = column.nan_to_num(-1).unique(return_counts=True)
            kept = counts >= min(2, int(counts.max()))
            common = seen[kept]
            columns.append(torch.full_like(common, index, dtype=torch.long))
            codes.append(common)
            sizes.append(counts[kept])
        counts = torch.cat(sizes)
        pairs = counts.argsort(descending=True, stable=True)[:most]
        if len(pairs) < len(counts):
            # Where levels are so many, a rare one's column is mostly noise.
            enough = min(_COMMON_ROWS, int(counts.max()))
            pairs = pairs[counts[pairs] >= enough]
        pairs = pairs.sort()[0]
        return cls(
            torch.cat(columns)[pairs].cpu(), torch.cat(codes)[pairs].cpu()
        )

    def __call__(self, x: Tensor) -> list[Tensor]:
        x = x.nan_to_num(-1).index_select(1, self.columns.to(x.device))
        return [(x == self.codes.to(x.device)).float()]


@storable('encoder.numbers')
@dataclass(frozen=True, eq=False)
class NumberEncoder:
    """Fills gaps with the centre and flags them; may scale and rank too.

    Attributes:
        scale: If set, columns are centred, divided by it and softly clipped.
        skewed: The columns that also get a copy with a normal distribution.
        clips: Where each scaled column levels off, if not at the usual place.
    """

    centre: Tensor
    gapped: Tensor
    scale: Tensor | None = None
    skewed: Tensor | None = None
    quantiles: Tensor | None = None
    clips: Tensor | None = None

    @classmethod
    def fit(
        cls, x: Tensor, shared_unit: bool, scaled: bool
    ) -> 'NumberEncoder':
        gapped = x.isnan().any(0).nonzero().flatten().cpu()
        # CUDA has no deterministic median along a dimension.
        centre = x.nanmean(0) if shared_unit else x.cpu().nanmedian(0)[0]
        centre = centre.to(x.device).nan_to_num()
        if not scaled:
            return cls(centre.cpu(), gapped)
        x = (x - centre).nan_to_num()
        spread = x.double().square().mean(0).sqrt().float()
        if shared_unit:
            scale = spread.square().mean().sqrt().expand_as(spread)
            return cls(centre.cpu(), gapped, _nonzero(scale))
        levels = (torch.arange(_NUM_QUANTILES, device=x.device) + 0.5) * len(x)
        quantiles = _sorted(x)[(levels / _NUM_QUANTILES).long()]
        quartiles = quantiles[_NUM_QUANTILES // 4 :: _NUM_QUANTILES // 2]
        scale = torch.maximum((quartiles[1] - quartiles[0]) / 1.35, spread / 4)
        if x.shape[1] > _MAX_RANKED_WIDTH:
            return cls(centre.cpu(), gapped, _nonzero(scale))
        skew = ((x - x.mean(0)) / spread).pow(3).mean(0).abs()
        skewed = (skew > _SKEWED).nonzero().flatten()
        knots = _without_ties(quantiles[:, skewed].T.cpu())
        return cls(centre.cpu(), gapped, _nonzero(scale), skewed.cpu(), knots)

    def __call__(self, x: Tensor) -> list[Tensor]:
        centre = self.centre.to(x.device)
        gaps = x.index_select(1, self.gapped.to(x.device)).isnan().float()
        if self.scale is None:
            return [torch.where(x.isnan(), centre, x), gaps]
        x = (x - centre).nan_to_num_()
        ranks = self._normal_ranks(x)
        clip = _CLIP if self.clips is None else self.clips.to(x.device)
        x = _tanh_(x.div_(self.scale.to(x.device) * clip)).mul_(clip)
        return [x, gaps, *ranks]

    def for_amounts(self, x: Tensor) -> 'NumberEncoder':
        """Widens the clip of each column that is mostly one value.

        Its quartiles say nothing of their size, and a clip by those would make
        them all alike.
        """
        if self.scale is None:
            return self
        x = (x - self.centre.to(x.device)).nan_to_num().abs()
        largest, spread = x.amax(0), x.double().square().mean(0).sqrt().float()
        varied = ((x > 0) & (x < largest)).any(0)
        amounts = (varied & ((x == 0).float().mean(0) > 0.5)).cpu()
        if not amounts.any():
            return self
        clips = (_AMOUNT_ROOM * largest / spread).cpu()
        return replace(
            self,
            scale=torch.where(amounts, spread.cpu(), self.scale),
            clips=torch.where(amounts, clips, _CLIP),
        )

    def unclipped(self, x: Tensor, columns: Tensor) -> 'NumberEncoder':
        """Keeps those ``columns`` nearly linear over the range of ``x``."""
        if self.scale is None or not columns.any():
            return self
        largest = (x.cpu() - self.centre).nan_to_num().abs().amax(0)
        wide = (_AMOUNT_ROOM * largest / self.scale).clamp(min=_CLIP)
        return replace(self, clips=torch.where(columns, wide, _CLIP))

    def _normal_ranks(self, x: Tensor) -> list[Tensor]:
        if (
            self.skewed is None
            or self.quantiles is None
            or not len(self.skewed)
        ):
            return []
        knots = self.quantiles.to(x.device)
        values = x.T.index_select(0, self.skewed.to(x.device))
        upper = _knots_below(knots, values).clamp_(1, knots.shape[1] - 1)
        low, high = knots.gather(1, upper - 1), knots.gather(1, upper)
        between = values.sub_(low).div_(high.sub_(low)).nan_to_num_()
        rank = between.clamp_(0, 1).add_(upper).sub_(0.5).div_(knots.shape[1])
        # This is ndtri, which torch does not vectorise.
        return [rank.mul_(2).sub_(1).erfinv_().mul_(2**0.5).T]


_Part = OneHot | NumberEncoder


@storable('encoder')
@dataclass(frozen=True, eq=False)
class Encoder(Movable):
    """Turns rows into one finite float32 matrix, on the blocks' device."""

    parts: list[OneHot | NumberEncoder]

    @classmethod
    def fit(
        cls,
        rows: Rows,
        scaled: bool = True,
        max_levels: int | None = None,
        keeps_sums: bool = False,
    ) -> 'Encoder':
        """A block of categories gets at most ``max_levels`` columns.

        With ``keeps_sums``, the sums of histories are not clipped, since an
        amount to come is often in proportion to them.
        """
        sample = rows.index[:: len(rows) // _SAMPLE_ROWS + 1]

        def fit_part(block: Block) -> OneHot | NumberEncoder:
            x = block.take(sample)
            if block.kind == 'category':
                return OneHot.fit(x, max_levels)
            numbers = NumberEncoder.fit(x, block.kind == 'vector', scaled)
            if keeps_sums and block.needs and block.origins:
                sums = [*map(_is_sum, map(block.origin, range(block.width)))]
                return numbers.unclipped(x, torch.tensor(sums, device='cpu'))
            is_own = block.kind == 'number' and not block.needs
            return numbers.for_amounts(x) if is_own else numbers

        return cls([fit_part(block) for block in rows.dense_blocks])

    def __call__(self, rows: Rows) -> Tensor:
        if len(rows) <= _FEW_ROWS and rows.dense_blocks[0].values.is_cpu:
            if self not in _MERGED:
                widths = [block.width for block in rows.dense_blocks]
                _MERGED[self] = _merged(self.parts, widths)
            parts, order = _MERGED[self]
            x = torch.from_numpy(rows.shared_matrix)
            found = [each for part in parts for each in part(x)]
            return torch.cat(found, dim=1).index_select(1, order)
        width = sum(block.width for block in rows.dense_blocks)
        if not (
            rows.index.is_cpu and len(rows) * width > SIZES.predicted_cells
        ):
            return self._encode(rows)
        return by_rows(lambda i: self._encode(rows.at(i)), len(rows), width)

    def _encode(self, rows: Rows) -> Tensor:
        columns = []
        for part, block in zip(self.parts, rows.dense_blocks, strict=True):
            columns += part(block.take(rows.index))
        return torch.cat(columns, dim=1)


_MERGED: WeakKeyDictionary[Encoder, tuple[list[_Part], Tensor]] = (
    WeakKeyDictionary()
)


def _merged(
    parts: list[_Part], widths: list[int]
) -> tuple[list[_Part], Tensor]:
    """Two parts for all blocks side by side, and where each column goes."""
    fields: dict[str, list[Tensor]] = defaultdict(list)
    order: list[tuple[int, int]] = []
    sizes, start = [0, 0, 0, 0], 0
    scaled = any(getattr(x, 'scale', None) is not None for x in parts)
    for part, width in zip(parts, widths, strict=True):
        ones = torch.ones(width, device='cpu')
        own = {'centre': ones, 'scale': ones, 'clips': _CLIP * ones}
        own |= {k: x.cpu() for k, x in vars(part).items() if x is not None}
        for name, values in own.items():
            is_column = name in ('gapped', 'skewed', 'columns')
            fields[name].append(values + start if is_column else values)
        # The outputs are the numbers, the gaps, the ranks and the levels.
        names = 'centre', 'gapped', 'skewed', 'codes'
        for kind, count in enumerate(len(own.get(x, ())) for x in names):
            if kind or isinstance(part, NumberEncoder):
                order += [(kind, sizes[kind] + x) for x in range(count)]
            sizes[kind] += count
        start += width
    joined = {name: torch.cat(each) for name, each in fields.items()}
    none = torch.empty(0, dtype=torch.long, device='cpu')
    merged: list[_Part] = [
        NumberEncoder(
            joined['centre'],
            joined.get('gapped', none),
            joined['scale'] if scaled else None,
            *map(joined.get, ('skewed', 'quantiles', 'clips')),
        )
    ]
    if 'codes' in joined:
        merged.append(OneHot(joined['columns'], joined['codes']))
    places = [sum(sizes[:kind]) + place for kind, place in order]
    return merged, torch.tensor(places, dtype=torch.long, device='cpu')


def level_budget(num_rows: int) -> int:
    """The most one-hot columns that a network or a forest should get."""
    return min(max(num_rows // _COMMON_ROWS, FEW_LEVELS), _MANY_LEVELS)


def _without_ties(knots: Tensor) -> Tensor:
    """At tied knots the rank jumps, and a rounding error would move it."""
    steps = knots.diff()
    usual = steps.where(steps > 0, torch.nan).nanmedian(1, keepdim=True)[0]
    ramp = (
        _MIN_STEP
        * usual.nan_to_num()
        * torch.arange(knots.shape[1], device=knots.device)
    )
    highest = (knots - ramp).cummax(1)[0]
    return knots.where(highest == knots - ramp, highest + ramp).contiguous()


def _tanh_(x: Tensor) -> Tensor:
    """NumPy's tanh and sort are ten times as fast as torch's on a CPU."""
    if not x.is_cpu:
        return x.tanh_()
    np.tanh(x.numpy(), out=x.numpy())
    return x


def _sorted(x: Tensor) -> Tensor:
    return (
        torch.from_numpy(np.sort(x.numpy(), 0)) if x.is_cpu else x.sort(0)[0]
    )


def _knots_below(knots: Tensor, values: Tensor) -> Tensor:
    if not values.is_cpu or values.shape[1] < _MANY_ROWS:
        return torch.searchsorted(knots, values)
    counts = torch.zeros_like(values, dtype=torch.int32)
    _count_below(knots.contiguous().numpy(), values.numpy(), counts.numpy())
    return counts.long()


@kernel
def _count_below(
    knots: np.ndarray, values: np.ndarray, counts: np.ndarray
) -> None:
    # Comparing with every knot is vectorised, and a binary search is not.
    for column in range(len(values)):
        for start in range(0, values.shape[1], _MANY_ROWS):
            cells = values[column, start : start + _MANY_ROWS]
            found = counts[column, start : start + _MANY_ROWS]
            for knot in knots[column]:
                for row in range(len(cells)):
                    found[row] += knot < cells[row]


def _is_sum(origin: Origin) -> bool:
    return any(summary.startswith('sum ') for summary in origin.summary[-1:])


def _nonzero(scale: Tensor) -> Tensor:
    return torch.where(scale > 0, scale, 1).cpu()
