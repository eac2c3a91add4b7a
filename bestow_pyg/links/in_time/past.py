"""The columns and the candidates of pairs, each as of its own time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bestow_pyg.features.pairs.contacts import Contacts
from bestow_pyg.features.pairs.dated import OwnedEvents, history_columns
from bestow_pyg.features.pairs.ends import End
from bestow_pyg.features.pairs.products import shifted
from bestow_pyg.features.pairs.walks import Columns, as_frame
from bestow_pyg.features.paths.plan import HalfLives
from bestow_pyg.links.events.log import Log
from bestow_pyg.utils.ranges import distinct, spans

_NO_VALUES = np.empty((0, 0), 'f')
_PROFILE_COLUMNS = 8
_FOLLOWED = 3
_OWN, _FIRST_STEP, _LATER_STEP, _POPULAR = 30, 6, 4, 20
_POPULAR_EVENTS = 5000
_POPULAR_BLOCKS = 200


@dataclass(frozen=True, eq=False)
class DatedLinks:
    """Events in order of time, which are indexed when first asked for.

    Attributes:
        ends: ``[2, E]``.
        values: ``[E, F]``, their own numbers.
    """

    ends: np.ndarray
    times: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def of(cls, log: Log, is_symmetric: bool = False) -> 'DatedLinks':
        ends, times = np.stack([log.source, log.target]).astype('q'), log.time
        values = (
            np.array([*log.values.values()], 'f').reshape(-1, len(times)).T
        )
        if is_symmetric:
            ends, times = np.hstack([ends, ends[::-1]]), np.tile(times, 2)
            values = np.vstack([values, values])
        order = np.argsort(times, kind='stable')
        shape = log.num_sources, log.num_targets
        return cls(ends[:, order], times[order], values[order], shape)

    def keys_of(self, pairs: np.ndarray) -> np.ndarray:
        return pairs[0] * self.shape[1] + pairs[1]

    @cached_property
    def by_pair(self) -> OwnedEvents:
        return OwnedEvents.of(self.keys_of(self.ends), self.times)

    @cached_property
    def by_end(self) -> list[OwnedEvents]:
        return [OwnedEvents.of(end, self.times) for end in self.ends]

    @cached_property
    def by_step(self) -> OwnedEvents:
        """By a source's last target before its time, and the event's own."""
        before = self.latest_targets(self.ends[0], self.times, 1)[:, 0]
        keys = (before + 1) * self.shape[1] + self.ends[1]
        return OwnedEvents.of(keys, self.times)

    def latest_targets(
        self, sources: np.ndarray, times: np.ndarray, k: int
    ) -> np.ndarray:
        rows = self.by_end[0].latest(sources, times, k)
        return np.where(rows < 0, -1, self.ends[1, rows])

    def occur(self, pairs: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Whether each pair has an event at just its time."""
        keys, after = self.keys_of(pairs), np.nextafter(times, np.inf)
        return np.less(
            *(self.by_pair.before(keys, x)[1] for x in (times, after))
        )


@dataclass(frozen=True, eq=False)
class Past:
    """What a pair may read, of which it gets the part before its time.

    Attributes:
        others: The other dated relations between the two types, by name.
        ends: The sources' and the targets' own columns.
        starts: From when each of their rows is known.
        has_sides: Whether no source is a target, even if both are of one type.
    """

    links: DatedLinks
    others: dict[str, DatedLinks]
    ends: list[End]
    starts: list[np.ndarray]
    half_lives: HalfLives
    is_bipartite: bool
    has_sides: bool
    has_loops: bool

    def columns(self, pairs: np.ndarray, times: np.ndarray) -> pd.DataFrame:
        columns = self._histories(pairs, times) | self._steps(pairs, times)
        columns |= self._contacts.columns(
            self._joined(pairs), times, self.is_bipartite
        )
        own = self._own_columns(pairs, times)
        for place, name in enumerate(self._profiled):
            mean = f'source: mean {self.links.values.shape[1] + place}'
            own[f'gap to earlier targets in {name}'] = abs(
                columns[mean] - own[f'target {name}']
            )
        return as_frame(columns | own)

    def candidates(
        self, sources: np.ndarray, times: np.ndarray, top: int, repeats: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's query and target: near its source, or popular."""
        contacts, width = self._contacts, self.links.shape[1]
        found = [contacts.recent(sources, times, _OWN)]
        reached = found[0][:, :_FIRST_STEP]
        for _ in range(1 + self.has_sides):
            asked = times.repeat(reached.shape[1])
            reached = contacts.newest(reached.ravel(), asked, _LATER_STEP)
            reached = reached.reshape(len(sources), -1)
        found += [reached, contacts.newest(sources, times, _OWN)]
        near = np.hstack(found) - self.links.shape[0] * self.is_bipartite
        queries, places = (near >= 0).nonzero()
        barred = 0 if repeats else contacts.degree(sources, times)
        counts = np.broadcast_to(top + _POPULAR + barred, len(sources))
        keys = [queries * width + near[queries, places]]
        keys += self._popular(times, counts.clip(0, width))
        queries, targets = np.divmod(distinct(np.concatenate(keys)), width)
        pairs, times = np.stack([sources[queries], targets]), times[queries]
        kept = self.has_loops | np.not_equal(*pairs)
        kept &= self.may_be_target[targets]
        if not repeats:
            keys_of = self.links.keys_of
            kept &= self.links.by_pair.before(keys_of(pairs), times)[1] == 0
        return queries[kept], targets[kept]

    def _popular(
        self, times: np.ndarray, counts: np.ndarray
    ) -> list[np.ndarray]:
        """For each query, keys of the targets with most recent events."""
        links, keys = self.links, []
        size = len(links.times)
        ends, step = (
            links.times.searchsorted(times),
            1 + size // _POPULAR_BLOCKS,
        )
        ends = np.where(ends < size, ends // step * step, size)
        for end in np.unique(ends):
            latest = links.ends[1, max(end - _POPULAR_EVENTS, 0) : end]
            shares = np.bincount(latest, minlength=links.shape[1])
            order = np.lexsort([-shares, ~self.may_be_target])
            queries = np.flatnonzero(ends == end)
            which, ranks = spans(np.zeros_like(queries), counts[queries])
            keys.append(queries[which] * links.shape[1] + order[ranks])
        return keys

    def _histories(self, pairs: np.ndarray, times: np.ndarray) -> Columns:
        links, (source, target) = self.links, pairs
        values, lives = links.values, self.half_lives
        asked = {
            'pair': (links.by_pair, links.keys_of(pairs), values),
            'source': (links.by_end[0], source, self._with_targets),
            'target': (links.by_end[1], target, values),
        }
        if not self.is_bipartite:
            asked['reverse'] = (
                links.by_pair,
                links.keys_of(pairs[::-1]),
                values,
            )
            asked['source as a target'] = links.by_end[1], source, _NO_VALUES
            asked['target as a source'] = links.by_end[0], target, _NO_VALUES
        for name, other in self.others.items():
            keys = other.keys_of(pairs)
            asked[f'pair in {name}'] = other.by_pair, keys, _NO_VALUES
            asked[f'target in {name}'] = other.by_end[1], target, _NO_VALUES
        columns: Columns = {}
        for name, (events, owners, cells) in asked.items():
            history = events.history(owners, times, lives, cells)
            columns |= history_columns(history, name, lives.times[0] / 16)
        # How much of its source's, or its target's, activity the pair is.
        shares = [('pair', 'source'), ('pair', 'target')]
        shares += [('reverse', 'source as a target')] * (not self.is_bipartite)
        for part, whole in shares:
            for name in 'count', 'count 1', 'count 3', 'time since the last':
                difference = (
                    columns[f'{part}: {name}'] - columns[f'{whole}: {name}']
                )
                columns[f'{part} of {whole}: {name}'] = difference
        # Counted in events, a wait does not depend on the hour or the season.
        now = links.times.searchsorted(times)
        for name, (events, owners, _) in asked.items():
            if ' in ' not in name:
                last = events.latest(owners, times, 1)[:, 0]
                waits = np.log(np.where(last < 0, np.nan, now - last))
                columns[f'{name}: events since the last'] = waits
        return columns

    def _steps(self, pairs: np.ndarray, times: np.ndarray) -> Columns:
        """How often the target came right after the source's latest ones."""
        links, columns = self.links, {}
        latest = links.latest_targets(pairs[0], times, _FOLLOWED)
        for place, before in enumerate(latest.T):
            keys = (before + 1) * links.shape[1] + pairs[1]
            count = links.by_step.before(keys, times)[1]
            total = links.by_end[1].before(before, times)[1]
            columns[f'steps from target {place}'] = np.log1p(count)
            columns[f'share of steps from target {place}'] = count / (
                total + 1
            )
        return columns

    def _own_columns(self, pairs: np.ndarray, times: np.ndarray) -> Columns:
        columns: Columns = {}
        is_early = [
            x[end] >= times for x, end in zip(self.starts, pairs, strict=True)
        ]
        parts = [
            (self.ends[0].columns(pairs[0], 'source'), is_early[0]),
            (self.ends[1].columns(pairs[1], 'target'), is_early[1]),
        ]
        if not self.is_bipartite:
            parts.append(
                (self.ends[0].likeness(pairs), np.logical_or(*is_early))
            )
        for found, is_hidden in parts:
            for name, values in found.items():
                values[is_hidden] = np.nan
                columns[name] = values
        return columns

    def _joined(self, pairs: np.ndarray) -> np.ndarray:
        """Among the sources and then the targets, if those are other nodes."""
        return shifted(pairs, 0, self.links.shape[0] * self.is_bipartite)

    @cached_property
    def may_be_target(self) -> np.ndarray:
        allowed = np.ones(self.links.shape[1], bool)
        if self.has_sides and not self.is_bipartite:
            allowed[self.links.by_end[0].keys] = False
        return allowed

    @cached_property
    def _contacts(self) -> Contacts:
        links = self.links
        size = links.shape[0] * self.is_bipartite + links.shape[1]
        return Contacts.of(self._joined(links.ends), links.times, size)

    @property
    def _profiled(self) -> list[str]:
        return [*self.ends[1].own][:_PROFILE_COLUMNS]

    @cached_property
    def _with_targets(self) -> np.ndarray:
        """Each event's own numbers, and then its target's."""
        own, targets = self.ends[1].own, self.links.ends[1]
        columns = [own[name][targets] for name in self._profiled]
        return np.column_stack([self.links.values, *columns]).astype('f')
