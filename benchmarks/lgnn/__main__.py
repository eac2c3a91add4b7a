"""Reruns the experiments of the localized GNN paper.

python -m benchmarks.lgnn STUDY

Finished runs are kept in runs.csv under --out and are not trained again.
"""

import argparse
from pathlib import Path

from benchmarks import output
from benchmarks.lgnn import published
from benchmarks.lgnn.cost import cost
from benchmarks.lgnn.pictures import pictures
from benchmarks.lgnn.protocol import FAMILIES, TINY
from benchmarks.lgnn.studies import Scope, accuracy, levels, regulariser

# Each study, with the graphs and families that it covers unless told.
STUDIES = {
    'accuracy': (accuracy, published.GRAPHS, FAMILIES),
    'levels': (levels, ['cora'], FAMILIES),
    'regulariser': (regulariser, ['cora'], ['GCN']),
    'cost': (cost, published.COST, FAMILIES),
    'pictures': (pictures, ['cora'], ['GCN']),
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('study', choices=STUDIES)
    parser.add_argument('--graphs', nargs='+', choices=published.GRAPHS)
    parser.add_argument('--families', nargs='+', choices=FAMILIES)
    parser.add_argument('--seeds', type=int, default=5)
    parser.add_argument('--epochs', type=int, help='in place of the schedule')
    parser.add_argument('--rate', type=float, help='in place of the schedule')
    parser.add_argument('--out', type=Path, default=output.RESULTS / 'lgnn')
    parser.add_argument('--tiny', action='store_true')
    args = parser.parse_args(argv)
    if args.seeds < 1 or (args.epochs is not None and args.epochs < 1):
        parser.error('--seeds and --epochs must be at least 1')
    if args.tiny:
        args.graphs, args.seeds, args.epochs = [TINY], 2, 2

    study, graphs, families = STUDIES[args.study]
    schedule = {'epochs': args.epochs, 'rate': args.rate}
    scope = Scope(
        graphs=list(args.graphs or graphs),
        families=list(args.families or families),
        seeds=args.seeds,
        schedule={k: v for k, v in schedule.items() if v is not None},
        out=args.out,
    )
    for name, table in study(scope) or ():
        output.write_table(table, args.out / f'{name}.md')


if __name__ == '__main__':
    main()
