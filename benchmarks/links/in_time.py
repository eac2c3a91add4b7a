"""Average precision on links in time, beside EdgeBank, Adamic-Adar and TGN.

    python -m benchmarks.links.in_time [--logs uci_messages] [--part val]
    python -m benchmarks.links.in_time --events 300000 3000000

The last 15% of a log are the test, and the 15% before validate. Each of their
events is scored beside one with the same source and time and a random target.
A pair sees all strictly earlier events. ``--events`` times generated logs.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import average_precision_score
from torch import Tensor
from torch_geometric.data import TemporalData

from benchmarks import graphs, output
from benchmarks.links import tgn
from benchmarks.stopwatch import Stopwatch, peak_memory
from bestow_pyg import LinkEnsemble

# The file, and its columns of sources, targets and times.
LOGS = {
    'uci_messages': ('messages', 'sender_id', 'receiver_id', 'seconds'),
    'bitcoin_otc': ('ratings', 'rater_id', 'ratee_id', 'time'),
}
METHODS = 'ours', 'edge_bank', 'adamic_adar', 'tgn'


def load(name: str) -> TemporalData:
    file, source, target, time = LOGS[name]
    rows = pd.read_parquet(graphs.ROOT / name / f'tables/{file}.parquet')
    rows = rows.sort_values(time, kind='stable')
    if rows[time].dtype.kind == 'M':
        rows[time] = (rows[time] - rows[time].min()).dt.total_seconds()
    nodes = pd.factorize(rows[[source, target]].to_numpy().ravel())[0]
    src, dst = torch.tensor(nodes.reshape(-1, 2).T)
    return TemporalData(src, dst, torch.tensor(rows[time].to_numpy()).long())


def generate(num_events: int) -> TemporalData:
    """Nodes of very uneven activity, which write to a few friends or a hub."""
    generator, size = np.random.default_rng(0), num_events // 30
    src, hubs = (size * generator.random((2, num_events)) ** 3).astype(int)
    friends = (src * 7919 + generator.geometric(0.2, num_events)) % size
    dst = np.where(generator.random(num_events) < 0.7, friends, hubs)
    return TemporalData(*map(torch.tensor, (src, dst, np.arange(num_events))))


def replay(log: TemporalData, pairs: Tensor, time: Tensor) -> pd.DataFrame:
    """Both rules' scores, in one pass over the events and the queries."""
    events = log.src.tolist(), log.dst.tolist(), log.t.tolist()
    waiting = [*zip(*events, strict=True)][::-1]
    seen, scores = set(), {}
    near: list[set[int]] = [set() for _ in range(log.num_nodes)]
    for query in time.argsort().tolist():
        while waiting and waiting[-1][2] < time[query]:
            a, b, _ = waiting.pop()
            seen.add((a, b))
            near[a].add(b)
            near[b].add(a)
        a, b = pairs[:, query].tolist()
        degrees = [max(len(near[x]), 2) for x in near[a] & near[b]]
        scores[query] = (a, b) in seen, (1 / np.log(degrees)).sum()
    rules = pd.DataFrame(scores, ['edge_bank', 'adamic_adar'], dtype=float)
    return rules.T.sort_index()


def measure(method: str, log: TemporalData, args: argparse.Namespace) -> dict:
    limits = np.quantile(log.t, [0.7, 0.85, 1])[int(args.part == 'test') :]
    start, end = (int((log.t <= x).sum()) for x in limits[:2])
    asked, targets = log[start:end], log.dst.unique()
    generator = torch.Generator().manual_seed(0)
    draws = torch.randint(len(targets), [len(asked)], generator=generator)
    false = torch.stack([asked.src, targets[draws]])
    pairs, time = torch.cat([asked.edge_index, false], 1), asked.t.repeat(2)
    watch, row = Stopwatch(), {}
    if method == 'ours':
        model = LinkEnsemble(args.preset, verbose=False).fit(log[:start])
        scores = model.score_pairs(pairs, log, time).numpy()
        row['score_'] = model.score_
    elif method == 'tgn':
        scores = tgn.predict(log, start, false[1], args.epochs).numpy()
    else:
        scores = replay(log, pairs, time)[method].to_numpy()
    seconds = watch.read()['cpu_seconds']
    labels = np.arange(len(time)) < len(asked)
    score = average_precision_score(labels, scores)
    return {'average precision': score, **row, 'CPU s': seconds}


def time_generated(num_events: int, preset: str) -> dict:
    log, row = generate(num_events), {'events': num_events}
    asked = log[-(num_events // 30) :]
    with peak_memory(row, torch.device('cpu')):
        watch = Stopwatch()
        model = LinkEnsemble(preset, verbose=False).fit(log)
        fitting, watch = watch.read()['cpu_seconds'], Stopwatch()
        model.score_pairs(asked.edge_index, time=asked.t)
    scoring = watch.read()['cpu_seconds']
    return row | {
        'score_': model.score_,
        'CPU s to fit': fitting,
        'pairs': len(asked),
        'CPU s to score them': scoring,
    }


def main(argv: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--logs', nargs='+', choices=LOGS, default=[*LOGS])
    add('--methods', nargs='+', choices=METHODS, default=METHODS)
    add('--part', choices=['val', 'test'], default='test')
    add('--events', nargs='+', type=int, help='the sizes of generated logs')
    add('--preset', default='default')
    add('--epochs', type=int, default=5, help="the most of TGN's")
    add('--out', type=Path, default=output.RESULTS)
    args = parser.parse_args(argv)
    if args.events:
        rows = [time_generated(size, args.preset) for size in args.events]
    else:
        rows = [
            {'log': name, 'method': method} | measure(method, load(name), args)
            for name in args.logs
            for method in args.methods
        ]
    name = 'links_in_time' + '_growth' * bool(args.events)
    output.write_table(table := pd.DataFrame(rows), args.out / f'{name}.md')
    return table


if __name__ == '__main__':
    main()
