"""Time and memory of the top 10 for every source of a generated log.

At ``--share 1`` there are 10 million events, 500,000 sources and 50,000
targets. Each source favours two groups of 100 targets, and both activity and
popularity have long tails. Run each share in a process of its own.
"""

import argparse
import resource
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import output
from benchmarks.stopwatch import Stopwatch
from bestow_pyg import LinkEnsemble

_GROUP = 100


def generate(share: float) -> pd.DataFrame:
    size, sources, targets = (int(x * share) for x in (1e7, 5e5, 5e4))
    rng = np.random.default_rng(0)
    source = (sources * rng.random(size) ** 1.5).astype(int)
    liked = rng.integers(0, targets // _GROUP, (2, sources))
    group = liked[rng.integers(0, 2, size), source]
    own = group * _GROUP + (_GROUP * rng.random(size) ** 2).astype(int)
    popular = (targets * rng.random(size) ** 4).astype(int)
    seconds = np.sort(rng.integers(0, 365 * 86_400, size))
    return pd.DataFrame(
        {
            'customer_id': source,
            'product_id': np.where(rng.random(size) < 0.7, own, popular),
            'ordered_at': np.datetime64('2024-01-01', 's') + seconds,
        }
    )


def main(argv: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--share', type=float, default=1.0)
    parser.add_argument('--preset', default='fast')
    parser.add_argument('--out', type=Path, default=output.RESULTS)
    args = parser.parse_args(argv)
    orders, watch = generate(args.share), Stopwatch()
    model = LinkEnsemble(args.preset, verbose=False).fit(
        orders,
        events='orders',
        source='customer_id',
        target='product_id',
        horizon='28D',
    )
    fitted = watch.read()['cpu_seconds']
    found = model.recommend()
    row = {
        'events': len(orders),
        'recommendations': len(found),
        'fit, CPU s': fitted,
        'recommend, CPU s': watch.read()['cpu_seconds'] - fitted,
        'peak GiB': resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        model.metric_: model.score_,
        'best baseline': max(model.baselines_.values()),
    }
    table = pd.DataFrame([row])
    output.write_table(
        table, args.out / f'recommendation_scale_{args.share:g}.md'
    )
    return table


if __name__ == '__main__':
    main()
