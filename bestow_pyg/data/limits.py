"""The stated limits on input. Past one, input is refused at once."""

MAX_COLUMNS = 20_000
"""Columns of a node table: more than a sheet of Excel holds."""

MAX_CLASSES = 2_000
"""Distinct classes of a target."""

MAX_CELL_LENGTH = 1_000_000
"""Characters in one cell: the length of a long book."""
