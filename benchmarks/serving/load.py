"""``bestow serve`` under several clients, on 127.0.0.1.

python -m benchmarks.serving.load [--clients 8] [--seconds 60] [--rows 1 100]

Each client sends nine predictions and then an update, without a pause. A
request holds rows of house that the fit did not see, with their edges. The
clients share the machine with the server, and times are wall time.
"""

import argparse
import itertools
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.output import RESULTS, write_table
from benchmarks.serving.in_use import LateRows
from bestow_pyg import StackedEnsemble


@contextmanager
def served(run: Path, late: LateRows) -> Iterator[int]:
    """The port of a new server."""
    with tempfile.TemporaryDirectory() as name:
        nodes, edges, log = (Path(name, x) for x in ('n.csv', 'e.csv', 'log'))
        late.early.to_csv(nodes, index=False)
        late.early_edges.to_csv(edges, index=False)
        command = [sys.executable, '-m', 'bestow_pyg', 'serve', run, nodes]
        command += [edges, '--state', Path(name, 'state'), '--port', '0']
        with log.open('w') as out, subprocess.Popen(command, stderr=out) as x:
            try:
                while not (port := re.search(r':(\d+)\n', log.read_text())):
                    if x.poll() is not None:
                        raise RuntimeError(log.read_text())
                    time.sleep(0.1)
                yield int(port[1])
            finally:
                x.kill()


def bodies(
    late: LateRows, size: int, client: int
) -> Iterator[tuple[str, str]]:
    """Routes and bodies. Each row comes under an id of its own."""
    rng = np.random.default_rng(client)
    pairs = [
        (
            json.loads(row.to_json(orient='records'))[0],
            edges.to_dict('records'),
        )
        for row, edges in map(late.one, range(len(late.rows)))
    ]
    labels = late.rows[late.target].tolist()
    ids = itertools.count((client + 1) * 10**8)
    for turn in itertools.count(client):
        route = 'update' if turn % 10 == 9 else 'predict'
        body: dict[str, list] = {'rows': [], 'edges': []}
        for place in rng.integers(len(pairs), size=size):
            (row, edges), name = pairs[place], next(ids)
            label = {late.target: labels[place]} if route == 'update' else {}
            body['rows'].append(row | label | {'id': name})
            body['edges'] += [
                {end: name if x == row['id'] else x for end, x in edge.items()}
                for edge in edges
            ]
        yield route, json.dumps(body)


def measure(
    port: int, late: LateRows, clients: int, seconds: float, size: int
) -> dict[str, float]:
    def run(requests: Iterator[tuple[str, str]]) -> list[tuple]:
        found = []
        with closing(HTTPConnection('127.0.0.1', port)) as connection:
            while time.perf_counter() < start + seconds:
                route, body = next(requests)
                sent = time.perf_counter()
                connection.request('POST', f'/{route}', body)
                response = connection.getresponse()
                response.read()
                ms = 1000 * (time.perf_counter() - sent)
                found.append((route, response.status, ms))
        return found

    streams = [bodies(late, size, client) for client in range(clients)]
    streams = [itertools.chain([next(each)], each) for each in streams]
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        found = [x for each in pool.map(run, streams) for x in each]
    elapsed = time.perf_counter() - start
    table = pd.DataFrame(found, columns=['route', 'status', 'ms'])
    figures = {
        'clients': clients,
        'rows a request': size,
        'requests': len(table),
        'errors': int((table['status'] != 200).sum()),
        'rows a second': size * len(table) / elapsed,
    }
    for route, times in table.groupby('route')['ms']:
        figures[f'{route}: median ms'] = times.median()
        figures[f'{route}: 99th percentile'] = times.quantile(0.99)
    return figures


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--clients', type=int, default=8)
    parser.add_argument('--seconds', type=float, default=60)
    parser.add_argument('--rows', type=int, nargs='+', default=[1, 100])
    parser.add_argument('--graph', default='house')
    parser.add_argument('--preset', default='default')
    parser.add_argument('--run', type=Path, help='a model of an earlier run')
    parser.add_argument('--out', type=Path, default=RESULTS / 'serving.md')
    args = parser.parse_args(argv)
    late, lines = LateRows(args.graph), []
    run = args.run or args.out.with_suffix('.model')
    if args.run is None:
        model = StackedEnsemble(preset=args.preset, verbose=False)
        model.fit(late.read()).save(run)
    for size in args.rows:
        with served(run, late) as port:
            lines.append(measure(port, late, args.clients, args.seconds, size))
    write_table(pd.DataFrame(lines), args.out)


if __name__ == '__main__':
    main()
