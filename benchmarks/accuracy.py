"""Test scores and times of our presets and their peers, on the same splits.

Each finished run is appended to ``accuracy.csv`` under ``--out``, and is not
run again, so invocations resume and add up. The tables and the plot show all
that the file holds.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch_geometric.data import Data

import bestow_pyg
from benchmarks import accuracy_report, graphs, output
from benchmarks.peers import automl, gnn, trees, tuned_gnn
from benchmarks.peers.correct_smooth import correct_and_smooth
from benchmarks.peers.task import Task, score
from benchmarks.stopwatch import Stopwatch

PEERS = ('autogluon', 'lightgbm', 'sage', 'gcn', 'gat', 'tuned')
PRESETS = ('paper', 'fast', 'default', 'uncalibrated', 'best')
GRAPHS = (
    *graphs.TABULAR,
    'cora_text',
    *graphs.FEW_LABELS,
    *graphs.MANY_LABELS,
)
RESAMPLES = 200


def run_preset(
    preset: str, data: Data, metric: str, threads: int, seed: int = 0
) -> dict:
    watch, settings = Stopwatch(), preset
    if preset == 'uncalibrated':
        settings = bestow_pyg.Preset(calibration=False)
    model = bestow_pyg.StackedEnsemble(
        preset=settings,
        metric=metric,
        n_jobs=threads,
        random_state=seed,
        verbose=False,
    ).fit(data)
    prediction = model.predict()[:, None]
    seconds = watch.read()
    if metric != 'rmse':
        prediction = model.predict_proba()
    return seconds | {
        'method': preset,
        'score': model.evaluate(data, data.test_mask)[metric],
        'standard_error': standard_error(data, metric, prediction.numpy()),
        'reported_score': model.score_,
    }


def run_peer(
    peer: str, data: Data, metric: str, args: argparse.Namespace
) -> list[dict]:
    """Two results: the peer alone, and with Correct and Smooth."""
    watch = Stopwatch()
    task = Task.from_data(data, metric)
    if peer == 'autogluon':
        python = args.autogluon_python
        alone = automl.fit_predict(task, python, args.threads, watch)
    elif peer == 'lightgbm':
        alone = trees.fit_predict(task, args.threads)
    else:
        alone = gnn.fit_predict(task, peer, 10 if args.tiny else None)
    answers = [(peer, alone, watch.read())]
    answers += [(f'{peer}+cs', correct_and_smooth(task, alone), watch.read())]
    return _results(data, task, answers)


def run_tuned(
    graph: str, split: int, data: Data, metric: str, args: argparse.Namespace
) -> list[dict]:
    """The same for the best GNNs of a search on the first split.

    The first split's time is that of the whole search.
    """
    first = data if split == 0 else graphs.load(graph, 0)
    epochs = 10 if args.tiny else tuned_gnn.MAX_EPOCHS
    log = args.out / f'search_{graph}.csv'
    trials = tuned_gnn.search(
        Task.from_data(first, metric),
        log,
        args.settings,
        epochs,
        args.max_width,
    )
    watch, task = Stopwatch(), Task.from_data(data, metric)
    predict = cache(partial(tuned_gnn.fit_predict, task, epochs=epochs))
    alone, corrected = (
        predict(tuned_gnn.best(trials, by)) for by in tuned_gnn.ERRORS
    )
    corrected = correct_and_smooth(task, corrected)
    seconds = watch.read()
    if split == 0:
        seconds = trials[list(seconds)].sum().to_dict()
    answers = [('tuned', alone, seconds), ('tuned+cs', corrected, seconds)]
    return _results(data, task, answers)


def _results(
    data: Data, task: Task, answers: list[tuple[str, np.ndarray, dict]]
) -> list[dict]:
    test, metric = data.test_mask.numpy(), task.metric
    return [
        {
            'method': method,
            'score': score(metric, data.y.numpy()[test], prediction[test]),
            'standard_error': standard_error(data, metric, prediction),
            'reported_score': score(metric, task.y_val, prediction[task.val]),
            **seconds,
        }
        for method, prediction, seconds in answers
    ]


def standard_error(data: Data, metric: str, prediction: np.ndarray) -> float:
    """The spread of the test score over resamples of the test nodes."""
    test, y = np.flatnonzero(data.test_mask.numpy()), data.y.numpy()
    resamples = np.random.default_rng(0).choice(test, (RESAMPLES, len(test)))
    scores = [
        score(metric, y[nodes], prediction[nodes]) for nodes in resamples
    ]
    return float(np.std(scores, ddof=1))


def tiny_graph(metric: str, num_nodes: int = 240) -> Data:
    """A generated ring, whose target is a wave along it plus a feature."""
    generator = torch.Generator().manual_seed(0)
    nodes = torch.arange(num_nodes)
    x = torch.randn(num_nodes, 3, generator=generator)
    y = x[:, 0] + 2 * torch.sin(nodes / 10)
    cuts = {'roc_auc': [0.0], 'accuracy': [-1.0, 1.0]}
    if metric in cuts:
        y = torch.bucketize(y, torch.tensor(cuts[metric]))
    ahead = torch.cat([nodes.roll(1), nodes.roll(2)])
    part = torch.randperm(num_nodes, generator=generator) % 4
    return Data(
        x=x,
        y=y,
        edge_index=torch.stack([nodes.repeat(2), ahead]),
        train_mask=part < 2,
        val_mask=part == 2,
        test_mask=part == 3,
    )


def cases(args: argparse.Namespace) -> Iterator[tuple[str, int, str, Data]]:
    """The name, split, metric and data of each run that was asked for."""
    if args.tiny:
        yield 'ring', 0, 'rmse', tiny_graph('rmse')
        return
    for graph, split in itertools.product(args.graphs, args.splits):
        if split < graphs.count_splits(graph):
            metric = graphs.describe(graph)['metric']
            yield graph, split, metric, graphs.load(graph, split)


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--graphs', nargs='+', choices=GRAPHS, default=GRAPHS)
    add(
        '--methods',
        nargs='*',
        choices=PEERS + PRESETS,
        help='default: all that are installed; with no name, only report',
    )
    add('--splits', nargs='+', type=int, choices=range(10), default=range(10))
    add('--threads', type=int, default=1)
    add('--seed', type=int, default=0, help='of presets; needs its own --out')
    add('--settings', type=int, default=20, help="that 'tuned' tries")
    widths = tuned_gnn.GRID['width']
    add('--max-width', type=int, choices=widths, default=widths[-1])
    add('--autogluon-python', type=Path, help='a Python that has AutoGluon')
    add('--again', action='store_true', help='rerun what has a result')
    add('--out', type=Path, default=output.RESULTS)
    add('--tiny', action='store_true', help='one small generated graph')
    args = parser.parse_args(argv)
    if args.methods is None:
        args.methods = [*PEERS, *PRESETS]
        if args.autogluon_python is None:
            args.methods.remove('autogluon')
    if 'autogluon' in args.methods and args.autogluon_python is None:
        parser.error('autogluon needs --autogluon-python')
    if args.methods and not args.tiny and not graphs.ROOT.is_dir():
        parser.error(f'no graphs in {graphs.ROOT}: set BESTOW_DATA')
    return args


def _run_all(args: argparse.Namespace, log: Path) -> None:
    for graph, split, metric, data in cases(args):
        for method in args.methods:
            done = accuracy_report.read_runs(log).set_index(
                accuracy_report.KEY
            )
            if (graph, split, method) in done.index and not args.again:
                continue
            print(f'{graph}, split {split}: {method}', file=sys.stderr)
            if method in PRESETS:
                results = [
                    run_preset(method, data, metric, args.threads, args.seed)
                ]
            elif method == 'tuned':
                results = run_tuned(graph, split, data, metric, args)
            else:
                results = run_peer(method, data, metric, args)
            case = {
                'graph': graph,
                'split': split,
                'metric': metric,
                'threads': args.threads,
            }
            accuracy_report.append_runs(log, [case | row for row in results])


def main(argv: list[str] | None = None) -> None:
    args = _parse(argv)
    args.out.mkdir(parents=True, exist_ok=True)
    log = args.out / ('accuracy_tiny.csv' if args.tiny else 'accuracy.csv')
    threads_before = torch.get_num_threads()
    torch.set_num_threads(args.threads)
    try:
        with threadpool_limits(args.threads):
            if args.methods:
                _run_all(args, log)
            accuracy_report.write(log, GRAPHS, PEERS, PRESETS)
    finally:
        torch.set_num_threads(threads_before)


if __name__ == '__main__':
    main()
