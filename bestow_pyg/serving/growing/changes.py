"""What a call has changed in a growing graph."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np


def _by_table() -> dict[str, np.ndarray]:
    return defaultdict(lambda: np.empty(0, np.int64))


class NeedsRebuildError(Exception):
    """A change cannot be written into the growing graph as it stands."""


@dataclass
class Changes:
    """The changed rows' numbers, by node type or relation.

    Attributes:
        added: The new rows.
        revised: Existing rows whose label, cells or time have changed.
        rewritten: Those of them whose upfront cells have changed.
        dropped: The edges that an undated graph has lost.
        earliest: The first time at which an existing row's inputs may have
            changed, labels aside.
        earliest_label: The first time at which a new label is known.
        has_undated: Whether an undated change reaches rows of any time.
    """

    added: dict[str, np.ndarray] = field(default_factory=_by_table)
    revised: dict[str, np.ndarray] = field(default_factory=_by_table)
    dropped: dict[str, np.ndarray] = field(default_factory=_by_table)
    rewritten: dict[str, np.ndarray] = field(default_factory=_by_table)
    earliest: float = np.inf
    earliest_label: float = np.inf
    has_undated: bool = False

    def note_times(self, times: np.ndarray) -> None:
        """Lowers ``earliest``, or for minus infinity sets ``has_undated``."""
        self.has_undated |= bool((times == -np.inf).any())
        self.earliest = times[times > -np.inf].min(initial=self.earliest)

    def revise(self, key: str, rows: np.ndarray) -> None:
        self.revised[key] = np.append(self.revised[key], rows)
