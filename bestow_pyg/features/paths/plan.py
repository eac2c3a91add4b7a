"""What a stack reads along the relations of a typed or dated graph."""

import math
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.columns.table_schema import TableSchema
from bestow_pyg.data.graphs.steps import Path, Step, TableKey
from bestow_pyg.data.graphs.stores import LABELLED_EDGES
from bestow_pyg.data.time.leads import Leads
from bestow_pyg.data.time.visibility.delays import Delays
from bestow_pyg.utils.storable import storable

# In place of a column's number: a count of the rows that the path reaches.
COUNTS = -1
_MAX_PERIODS = 2**21


@storable('half_lives')
@dataclass(frozen=True)
class HalfLives:
    """How fast the rows of a history lose weight.

    Attributes:
        rows: Each gives a mean whose weights halve after so many rows.
        times: Each gives sums whose weights halve after so much time.
        carried: The half-life, in rows, of a second hop's summaries.
        shrinkage: How many rows of 0 are added to a mean of centred labels.
        longest_pause: The longest gap between the fitted table's rows. After
            a longer one the table is taken to be out of date, so its
            aggregates are held at their last values.
        start: When the fitted table began.
    """

    rows: tuple[float, ...]
    times: tuple[float, ...] = ()
    carried: float = 4.0
    shrinkage: float = 1.0
    longest_pause: float = math.inf
    start: float = -math.inf

    def recorded(self, half_life: float, times: np.ndarray) -> np.ndarray:
        """The share of the weights up to ``times`` that lies after ``start``.

        Sums are divided by it, so that a steady rate of events gives the same
        sum in the table's first weeks as in its last. It has a floor, since
        the very first events would otherwise give huge sums.
        """
        with np.errstate(invalid='ignore'):
            span = np.fmax(times - self.start, half_life / 8)
        return (1 - np.exp2(-span / half_life)).astype(np.float32)


@storable('fading')
@dataclass(frozen=True)
class Fading:
    """How an out-of-date table's summary returns to its ``typical`` value.

    Attributes:
        rate: The difference decays exponentially, at this rate per unit time.
    """

    typical: float
    rate: float


@storable('path_columns')
@dataclass(frozen=True)
class PathColumns:
    """Summaries of one table, for each predicted row.

    Attributes:
        table: The node type that ``path`` reaches, or its last relation.
        columns: Pairs of a summary's key and a column of the table.
        fading: For each of those, if the table can go out of date.
        skips_empty: Whether a row whose later columns are all empty is left
            out, as one that has not arrived.
    """

    path: Path
    table: TableKey
    columns: tuple[tuple[str, int], ...]
    half_lives: HalfLives | None = None
    fading: tuple[Fading, ...] = ()
    skips_empty: bool = False


@storable('lead_limit')
@dataclass(frozen=True)
class LeadLimit:
    """How far ahead of one feed a row may be, for the fit's score to hold.

    Attributes:
        lead: Reads each row's time since the feed's latest arrival.
        is_input: Whether the fit trained at several leads, and so reads it.
    """

    lead: PathColumns
    longest: float
    is_input: bool


@storable('baseline')
@dataclass(frozen=True, eq=False)
class Baseline:
    """A rule of thumb, such as the last value or the recency of an event.

    Attributes:
        default: ``[C]``, its answer for a row with no history.
        history: What it reads: means of labels, or counts and times of events.
            With none, it reads the series' season number ``column``.
        curve: Of events, the ``[2, knots]`` answers at values of the history's
            column number ``column``.
    """

    name: str
    default: np.ndarray
    history: PathColumns | None = None
    column: int = 0
    curve: np.ndarray | None = None


@storable('covariate')
@dataclass(frozen=True)
class Covariate:
    """A column of the rows that changes within a series, such as a price.

    Attributes:
        usual: Of a category, its commonest code. It is read as 0, and any
            other as 1.
        least_scale: Its changes are divided by at least this.
    """

    block: str
    column: int
    usual: int | None = None
    least_scale: float = 1.0

    def read(self, features: list[Block]) -> np.ndarray:
        (block,) = (each for each in features if each.name == self.block)
        values = block.values[:, self.column].float().cpu().numpy()
        if self.usual is None:
            return values
        return (np.nan_to_num(values, nan=-1) != self.usual).astype('f4')


@storable('series')
@dataclass(frozen=True)
class Series:
    """Labelled rows that come once a period, for each owner.

    Attributes:
        paths: To the rows of the same series, and then to those of ever larger
            groups. The empty path stands for all rows.
        origin: The time of period 0. Each further one is ``step`` later.
        seasons: After how many periods the labels repeat, shortest first.
        mean: The level of a series of which nothing is known.
        least_scale: No series' changes are divided by less.
        ahead: Where each time has a row for each of several later periods,
            the column that counts those from 1.
    """

    paths: tuple[Path, ...]
    origin: float
    step: float
    seasons: tuple[int, ...]
    mean: float
    least_scale: float
    covariates: tuple[Covariate, ...]
    ahead: Covariate | None = None

    def row_periods(
        self, times: np.ndarray, features: list[Block]
    ) -> np.ndarray:
        """The period that each row's label is about."""
        ahead = self.ahead.read(features) - 1 if self.ahead else 0
        return self.periods(times) + ahead

    def periods(self, times: np.ndarray) -> np.ndarray:
        """Each time's number of steps, or NaN if it is absurdly far off."""
        periods = np.floor((times - self.origin) / self.step + 0.45)
        return np.where(np.abs(periods) < _MAX_PERIODS, periods, np.nan)


@storable('path_bag')
@dataclass(frozen=True, eq=False)
class PathBag:
    """The far nodes, or their terms, as the words of a document.

    Attributes:
        block: The far type's sparse block, or ``None`` for its nodes' ids.
        terms: The columns of that block, or those nodes' positions, or hashes
            of their ids.
        weights: Each term's inverse document frequency.
    """

    path: Path
    block: str | None
    terms: np.ndarray
    weights: np.ndarray

    @property
    def by_position(self) -> bool:
        """Whether the terms are positions, and not 64-bit hashes of ids."""
        return not (self.terms.astype(np.int64) >> 32).any()

    @staticmethod
    def key(number: int) -> str:
        """The name of the block of a plan's bag."""
        return f'bag {number}'


@storable('path_plan')
@dataclass(frozen=True, eq=False)
class PathPlan:
    """The paths that a fit chose, and what it learned about them.

    Attributes:
        node_type: The predicted type of a ``HeteroData``.
        timed: The saved name of ``is_dated``: whether the rows have times.
        reads_times: Whether any time was read, if only as a column.
        untyped: The paths that make the untyped graph, each with the greatest
            degree of a node that it may pass through.
        signals: Without time, the paths that return to the predicted type,
            along which labels and predictions travel.
        label_histories: With time, what rows read of the earlier labels. The
            empty path stands for all rows.
        prediction_histories: With time, the paths along which rows read the
            earlier rows' predictions.
        powers: How many times a signal's path is walked.
        centre: The mean of the training labels.
        calendar: The parts of a row's own date that are its features.
        dates: Whether the times were dates or numbers, if there were any.
        dated_stores: The node types and relations that had times.
        dated_parents: The joins by which undated types take their times.
        leads: The leads that the fit trained at, if any feed had stopped.
        lead_limits: One for each feed that is read. An older model has none.
        crowded: The relations to parents that many labelled rows share. Only
            errors pass through those, since any other summary of a parent's
            rows would serve as its id, and change when more rows come.
        learned_by_id: Those of them that pass no errors either, as the first
            layer fits each parent by its id.
        delays: The cells that are visible later than their row's time says.
        baselines: With time, the rules of thumb that are candidates.
        series: What is known of them, if the labelled rows are series.
    """

    node_type: str | None
    timed: bool
    reads_times: bool
    untyped: tuple[tuple[Path, int], ...] = ()
    schemas: dict[TableKey, TableSchema] = field(default_factory=dict)
    columns: tuple[PathColumns, ...] = ()
    bags: tuple[PathBag, ...] = ()
    signals: tuple[Path, ...] = ()
    label_histories: tuple[PathColumns, ...] = ()
    prediction_histories: tuple[tuple[Path, HalfLives | None], ...] = ()
    powers: tuple[int, ...] = (1, 2, 3)
    centre: Tensor | None = None
    calendar: tuple[str, ...] = ()
    dates: bool | None = None
    dated_stores: tuple[str, ...] = ()
    dated_parents: tuple[Step, ...] = ()
    leads: Leads | None = None
    lead_limits: tuple[LeadLimit, ...] = ()
    crowded: tuple[str, ...] = ()
    learned_by_id: tuple[str, ...] = ()
    delays: Delays | None = None
    baselines: tuple[Baseline, ...] = ()
    series: Series | None = None

    @property
    def is_dated(self) -> bool:
        return self.timed

    def summarises_crowd(self, path: Path) -> bool:
        """Whether ``path`` joins a crowded parent, and then fans out."""
        fans = [step for step in path if not step.joins]
        if self.node_type == LABELLED_EDGES:
            # What else an edge's ends link to is the same in every call.
            fans = [step for step in fans if step.far == self.node_type]
        return self.joins_crowd(path) and bool(fans)

    def joins_crowd(self, path: Path) -> bool:
        joins = takewhile(lambda step: step.joins, path)
        return any(step.relation in self.crowded for step in joins)

    def all_paths(self) -> list[Path]:
        """Every path along which something is read."""
        plans: tuple[PathColumns | PathBag, ...]
        plans = *self.columns, *self.bags, *self.label_histories
        paths = (
            *self.signals,
            *(p.path for p in plans),
            *(self.series.paths if self.series else ()),
            *(p.history.path for p in self.baselines if p.history),
            *(p for p, _ in (*self.untyped, *self.prediction_histories)),
        )
        return list(dict.fromkeys(paths))

    def relations(self) -> list[str]:
        """The keys of the relations that are read."""
        keys = (
            key
            for path in self.all_paths()
            for step in path
            for key in (step.relation, step.pair)
        )
        return list(dict.fromkeys(filter(None, keys)))


def has_adjacency(paths: PathPlan | None) -> bool:
    """Whether there is an untyped graph among the predicted rows."""
    return paths is None or bool(paths.untyped)
