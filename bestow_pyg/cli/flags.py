"""The commands' flags."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _flag(metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Nodes = Annotated[
    str,
    typer.Argument(
        help='A table of rows: CSV, TSV, Parquet or Excel. Or a whole '
        'graph: GraphML, GML, GEXF or Pajek. Or several tables: a folder, a '
        'workbook, a SQLite or DuckDB file or a SQLAlchemy URL.',
        metavar='SOURCE',
    ),
]
Edges = Annotated[
    str | None,
    typer.Argument(
        help='A row for each edge, with the ids of its two ends. Or a matrix, '
        'lists of neighbours or a graph file.'
    ),
]
Overwrite = Annotated[
    bool, typer.Option('--overwrite', help='Replace earlier output.')
]
Quiet = Annotated[
    bool, typer.Option('--quiet', help='Print no notes or progress.')
]

Table = Annotated[
    str | None, _flag('NAME', 'Of several tables, the one to predict.')
]
Schema = Annotated[
    Path | None, _flag('FILE', 'Keys, links and times: see bestow schema.')
]

Events = Annotated[
    str | None, _flag('TABLE', "Make the target from this table's next rows.")
]
By = Annotated[
    list[str] | None, _flag('NAME,...', 'Its column of whose event it is.')
]
Horizon = Annotated[
    str | None, _flag('LENGTH', 'How far ahead to look, such as 30D or 3M.')
]
How = Annotated[
    str | None,
    _flag('NAME', 'any (the default), none, count, sum, mean, min or max.'),
]
Value = Annotated[str | None, _flag('NAME', 'The column that --how reads.')]
Where = Annotated[
    list[str] | None,
    _flag(
        'CONDITION',
        "Which events count, such as 'products.kind == tea', 'amount > 5' "
        "or 'status in paid,sent'. Repeat it for conditions that must all "
        'hold.',
    ),
]
ActiveWithin = Annotated[
    str | None,
    _flag('LENGTH', 'Ask only about those with an event so recently.'),
]
Steps = Annotated[
    int | None, _flag('N', 'How many horizons in a row to predict.')
]
Recommend = Annotated[
    str | None,
    _flag('NAME', 'Its column of what to recommend to each --by.'),
]
Top = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar='N',
        show_default=False,
        help="How many to recommend to each. Default: 10, or the run's.",
    ),
]
Repeats = Annotated[
    bool | None,
    _flag(
        None,
        'Whether to recommend what one has had. Default: as the data does.',
        '--repeats/--no-repeats',
    ),
]
AsOf = Annotated[
    str | None,
    _flag('TIME', 'Hide everything after this time, such as 2024-01-31.'),
]

IdColumn = Annotated[
    str | None, _flag('NAME', 'Default: one named like id, else the first.')
]
Drop = Annotated[
    list[str] | None, _flag('NAME,...', 'Columns not to learn from.')
]
ColumnTypes = Annotated[
    list[str] | None,
    _flag('NAME=TYPE', 'number, category, date or text. Repeatable.'),
]
Unlabelled = Annotated[
    list[str] | None,
    _flag('MARK', 'What the target holds for "no label". Repeatable.'),
]
Splits = Annotated[
    str | None, _flag('FILE', 'A table of ids with train, val or test.')
]
Split = Annotated[
    str | None, _flag('NAME', 'The column of --splits, else of SOURCE.')
]
SampleWeight = Annotated[
    str | None, _flag('NAME', 'The column of how much each row counts.')
]

EdgeColumns = Annotated[
    str | None,
    _flag('FROM,TO', 'Default: source and target, or the first two.'),
]
WeightColumn = Annotated[
    str | None,
    _flag('NAME', "The edges' weights. Default: the one named weight."),
]
EdgeFormat = Annotated[
    str | None, _flag('NAME', 'pairs, rows, matrix or lists, if ambiguous.')
]
EdgeHeader = Annotated[
    bool | None,
    _flag(
        None,
        'Whether the edges have a header, if ambiguous.',
        '--edge-header/--no-edge-header',
    ),
]
EdgeFeatures = Annotated[
    list[str] | None, _flag('NAME,...', 'Edge columns to learn from.')
]
LinkNearest = Annotated[
    list[str] | None, _flag('LAT,LON', 'Join each row to its 10 nearest.')
]
LinkBy = Annotated[
    list[str] | None,
    _flag('NAME,...', 'Join rows that share a value; a+b needs both.'),
]
Directed = Annotated[
    bool, _flag(None, "Keep the edges' direction.", '--directed')
]

Time = Annotated[
    str | None,
    _flag('NAME', "Each row's time. No row sees a later one.", '--time'),
]
EdgeTime = Annotated[str | None, _flag('NAME', "Each edge's time.")]
KnownAt = Annotated[
    str | None, _flag('NAME|DELAY', 'When a label is known: a column, or 30D.')
]
KnownLater = Annotated[
    list[str] | None, _flag('NAME,...', 'Columns known only with the label.')
]
KnownUpfront = Annotated[
    list[str] | None,
    _flag('NAME,...', 'Columns known in time, though they look later.'),
]
UseTime = Annotated[
    bool,
    _flag(None, 'Keep later rows from earlier ones, where there is time.'),
]
Backtest = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar='N',
        show_default=False,
        help='Periods to fit again and score. Default: 3, if there is time.',
    ),
]

Decimal = Annotated[
    str | None, _flag('.|,', 'The decimal mark, if ambiguous.')
]
DateOrder = Annotated[
    str | None, _flag('dmy|mdy', 'Day or month first, if ambiguous.')
]
Separator = Annotated[
    str | None, _flag('CHAR', r'Between cells, such as ; or \t.')
]
Encoding = Annotated[
    str | None, _flag('NAME', 'If not UTF-8, UTF-16 or cp1252.')
]

Preset = Annotated[str, _flag('NAME', 'fast, default, best or paper.')]
Task = Annotated[
    str | None, _flag('NAME', 'regression, binary, multiclass or multilabel.')
]
Metric = Annotated[
    str | None,
    _flag('NAME', 'What to optimise, such as mae, f1 or precision@100.'),
]
PosLabel = Annotated[
    str | None,
    _flag('CLASS', 'The positive class. Default: yes, else the rarer.'),
]
Threshold = Annotated[
    float | None,
    typer.Option(
        min=0,
        max=1,
        metavar='P',
        show_default=False,
        help='Predict yes above this probability. A fit saves it.',
    ),
]
Refit = Annotated[
    bool,
    _flag(None, 'Once scored, learn from the held-out rows too.', '--refit'),
]
Learners = Annotated[
    str | None, _flag('NAME,...', 'Such as lightgbm,mlp,linear.')
]
TextModel = Annotated[
    str | None, _flag('NAME', 'A Hugging Face encoder for the text columns.')
]
NumLayers = Annotated[int | None, _flag('N', 'Layers of the stack.')]
NumFolds = Annotated[int | None, _flag('N', 'Folds of each bag.')]
NumRepeats = Annotated[int | None, _flag('N', 'Repeats of the folds.')]
Lam = Annotated[
    float | None, _flag('X', "The neighbours' weight, from 0 to 1.")
]
KeepSteps = Annotated[
    str | None, _flag('N,...', 'Propagation steps that the next layer sees.')
]
RandomState = Annotated[int, _flag('N', 'The seed. Default: 0.')]

TimeLimit = Annotated[
    float | None, _flag('SECONDS', 'Keep the best model fitted by then.')
]
Device = Annotated[str, _flag('NAME', 'auto, cpu or cuda.')]
NJobs = Annotated[int | None, _flag('N', 'Cores to use.')]
CheckpointDir = Annotated[
    Path | None, _flag('FOLDER', 'Lets a stopped fit resume.')
]
MemoryLimit = Annotated[
    str | None, _flag('SIZE', 'Such as 8GiB. The rest goes to files.')
]
WorkDir = Annotated[
    Path | None, _flag('FOLDER', 'For those files. A cluster must share it.')
]
Scheduler = Annotated[str | None, _flag('ADDRESS', 'Work on a Dask cluster.')]
Importance = Annotated[bool, _flag(None, "Measure each column's importance.")]
ReportRows = Annotated[
    bool,
    _flag(
        None, 'Let the report show ids, cells and reasons.', '--report-rows'
    ),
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
