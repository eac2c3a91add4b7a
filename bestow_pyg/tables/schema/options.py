"""What the user says about a source."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bestow_pyg.tables.cells.sheets import FileFormat
from bestow_pyg.tables.schema.event_labels import EventLabels
from bestow_pyg.tables.schema.stored import TargetSpec
from bestow_pyg.tables.schema.table import Table


@dataclass(frozen=True)
class Options:
    """The reader's arguments, beside the source.

    Attributes:
        table: The table to predict.
        split: The column that holds train, val or test.
        overrides: The roles of each table's columns; ``None`` leaves the
            table out.
        as_of: The time after which everything is hidden.
        outcomes: Asks an earlier source's question as of its own time.
        ends: A table of events, and the columns of each one's two ends.
    """

    file_format: FileFormat = field(default_factory=FileFormat)
    target: TargetSpec = field(default_factory=TargetSpec)
    table: str | None = None
    split: str | None = None
    overrides: Mapping[str, Table | None] = field(default_factory=dict)
    labels: EventLabels | None = None
    as_of: object = None
    outcomes: bool = False
    ends: tuple[str, ...] = ()
