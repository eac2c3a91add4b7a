"""The commands' flags."""

from pathlib import Path
from typing import Annotated, Any

import typer

_TABLE, _GRAPH, _FORMAT = 'Columns', 'Graph', 'File format'
_MODEL, _RESOURCES = 'Model', 'Resources'


def _flag(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(
        *names,
        help=text,
        metavar=metavar,
        rich_help_panel=panel,
        show_default=False,
    )


Nodes = Annotated[
    str,
    typer.Argument(
        help='A row for each node: CSV, TSV, Parquet, Excel or gzipped text.'
    ),
]
Edges = Annotated[
    str | None,
    typer.Argument(help='A row for each edge, with the ids of its two ends.'),
]
Overwrite = Annotated[
    bool, typer.Option('--overwrite', help='Replace earlier output.')
]
Quiet = Annotated[
    bool, typer.Option('--quiet', help='Print no notes or progress.')
]

IdColumn = Annotated[
    str | None,
    _flag(_TABLE, 'NAME', 'Default: one named like id, else the first.'),
]
Drop = Annotated[
    list[str] | None, _flag(_TABLE, 'NAME,...', 'Columns not to learn from.')
]
ColumnTypes = Annotated[
    list[str] | None,
    _flag(_TABLE, 'NAME=TYPE', 'number, category, date or text. Repeatable.'),
]
Splits = Annotated[
    str | None,
    _flag(_TABLE, 'FILE', 'A table of ids with train, val or test.'),
]
Split = Annotated[
    str | None,
    _flag(_TABLE, 'NAME', 'The column of --splits, else of the nodes.'),
]

EdgeColumns = Annotated[
    str | None,
    _flag(_GRAPH, 'FROM,TO', 'Default: source and target, or the first two.'),
]
WeightColumn = Annotated[
    str | None, _flag(_GRAPH, 'NAME', 'Default: the one named weight.')
]
LinkNearest = Annotated[
    list[str] | None,
    _flag(_GRAPH, 'LAT,LON', 'Join each row to its 10 nearest.'),
]
LinkBy = Annotated[
    list[str] | None,
    _flag(_GRAPH, 'NAME,...', 'Join rows that share a value.'),
]
Directed = Annotated[
    bool, _flag(_GRAPH, None, "Keep the edges' direction.", '--directed')
]

Decimal = Annotated[
    str | None, _flag(_FORMAT, '.|,', 'The decimal mark, if ambiguous.')
]
DateOrder = Annotated[
    str | None, _flag(_FORMAT, 'dmy|mdy', 'Day or month first, if ambiguous.')
]
Separator = Annotated[
    str | None, _flag(_FORMAT, 'CHAR', r'Between cells, such as ; or \t.')
]
Encoding = Annotated[
    str | None, _flag(_FORMAT, 'NAME', 'If not UTF-8, UTF-16 or cp1252.')
]

Preset = Annotated[str, _flag(_MODEL, 'NAME', 'fast, default, best or paper.')]
Task = Annotated[
    str | None, _flag(_MODEL, 'NAME', 'regression, binary or multiclass.')
]
Metric = Annotated[
    str | None,
    _flag(_MODEL, 'NAME', 'What to optimise, such as mae, roc_auc or f1.'),
]
PosLabel = Annotated[
    str | None,
    _flag(_MODEL, 'CLASS', 'The positive class. Default: the rarer.'),
]
Learners = Annotated[
    str | None, _flag(_MODEL, 'NAME,...', 'Such as lightgbm,mlp,linear.')
]
NumLayers = Annotated[int | None, _flag(_MODEL, 'N', 'Layers of the stack.')]
NumFolds = Annotated[int | None, _flag(_MODEL, 'N', 'Folds of each bag.')]
NumRepeats = Annotated[int | None, _flag(_MODEL, 'N', 'Repeats of the folds.')]
Lam = Annotated[
    float | None, _flag(_MODEL, 'X', "The neighbours' weight, from 0 to 1.")
]
KeepSteps = Annotated[
    str | None,
    _flag(_MODEL, 'N,...', 'Propagation steps that the next layer sees.'),
]
RandomState = Annotated[int, _flag(_MODEL, 'N', 'The seed. Default: 0.')]

TimeLimit = Annotated[
    float | None,
    _flag(_RESOURCES, 'SECONDS', 'Keep the best model fitted by then.'),
]
Device = Annotated[str, _flag(_RESOURCES, 'NAME', 'auto, cpu or cuda.')]
NJobs = Annotated[int | None, _flag(_RESOURCES, 'N', 'Cores to use.')]
CheckpointDir = Annotated[
    Path | None, _flag(_RESOURCES, 'FOLDER', 'Lets a stopped fit resume.')
]
Scheduler = Annotated[
    str | None, _flag(_RESOURCES, 'ADDRESS', 'Fit folds on a Dask cluster.')
]
Importance = Annotated[
    bool, _flag(_RESOURCES, None, "Measure each column's importance.")
]


def split(value: str | None) -> list[str] | None:
    """The parts of ``a,b``."""
    return None if value is None else [x.strip() for x in value.split(',')]


def parse_steps(value: str | None) -> tuple[int, ...] | None:
    steps = split(value)
    if steps is not None and not all(map(str.isdecimal, steps)):
        raise ValueError(
            f'--keep-steps takes whole numbers, as in 0,1,3, but got '
            f'{value!r}.'
        )
    return None if steps is None else tuple(map(int, steps))


def parse_types(values: list[str] | None) -> dict[str, str]:
    types = {}
    for value in values or ():
        name, equals, kind = value.rpartition('=')
        if not equals:
            raise ValueError(
                f'--column-types takes NAME=TYPE, as in zip=category, but got '
                f'{value!r}.'
            )
        types[name] = kind.strip().lower()
    return types


def parse_separator(value: str | None) -> str | None:
    return '\t' if value in (r'\t', 'tab') else value
