"""Times each way of using the library, beside the fastest other library.

A peer is told what we have to find out, such as types and keys, and checks
nothing. One that is not installed is left out: the SQL readers are connectorx,
adbc-driver-sqlite and adbc-driver-postgresql. Where no library does a step,
the peer is our own time on a tenth of the input, or without that step.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import torch
from threadpoolctl import threadpool_limits

from benchmarks.interfaces import commands, files, models, questions, sql
from benchmarks.interfaces.timing import Step, measure
from benchmarks.output import RESULTS, write_table

STEPS: dict[str, Step] = (
    files.STEPS | sql.STEPS | models.STEPS | questions.STEPS | commands.STEPS
)


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add('--steps', nargs='+', choices=STEPS, default=[*STEPS])
    add('--sizes', nargs='+', type=float, default=[0.02, 1], help='1 is large')
    add('--turns', type=int, default=2, help='of each call; the best counts')
    add('--seconds', type=float, default=0.3, help='the least for a turn')
    add('--out', type=Path, default=RESULTS)
    args = parser.parse_args(argv)

    rows = []
    for step in args.steps:
        for size in args.sizes:
            with (
                tempfile.TemporaryDirectory() as folder,
                # The reader prints the schemas that it proposes.
                contextlib.redirect_stderr(io.StringIO()),
            ):
                for case in STEPS[step](size, Path(folder)):
                    rows.append(measure(case, args.turns, args.seconds))
                    print(*rows[-1].values(), sep=' | ', file=sys.__stderr__)
    table = pd.DataFrame(rows)
    write_table(table, args.out / 'interfaces.md')
    return table


if __name__ == '__main__':
    pa.set_cpu_count(1)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main()
