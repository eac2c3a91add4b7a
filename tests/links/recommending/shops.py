"""Small generated logs, and quick models of them."""

import numpy as np
import pandas as pd

from bestow_pyg import LinkEnsemble
from bestow_pyg.learners import LightGBM

ENDS = {'events': 'orders', 'source': 'customer_id', 'target': 'product_id'}
START = pd.Timestamp('2024-01-01')


def quick(**arguments):
    trees = LightGBM(0.3, num_leaves=8, num_rounds=15)
    return LinkEnsemble('fast', learners=[trees], verbose=False, **arguments)


def fit(tables, horizon='20D', **arguments):
    return quick(**arguments).fit(tables, horizon=horizon, **ENDS)


def shop(size=4000, taste=0.9, seed=0):
    """Each of 300 customers mostly buys the kind that their region likes.

    Of the 200 products, some are launched as time goes on.
    """
    rng = np.random.default_rng(seed)
    launch = np.where(rng.random(200) < 0.5, 0, rng.uniform(0, 100, 200))
    day, who = (
        np.sort(rng.uniform(0, 100, 2 * size)),
        rng.integers(0, 300, 2 * size),
    )
    liked = rng.integers(0, 20, len(who)) * 10 + who % 10
    what = np.where(
        rng.random(len(who)) < taste, liked, rng.integers(0, 200, len(who))
    )
    sold = launch[what] < day
    customers, products = np.arange(300), np.arange(200)
    return {
        'customers': pd.DataFrame(
            {
                'customer_id': [f'c{x}' for x in customers],
                'region': [f'r{x % 10}' for x in customers],
            }
        ),
        'products': pd.DataFrame(
            {
                'product_id': 1000 + products,
                'kind': [f'k{x % 10}' for x in products],
                'created_at': dates(launch),
            }
        ),
        'orders': pd.DataFrame(
            {
                'customer_id': [f'c{x}' for x in who[sold]],
                'product_id': 1000 + what[sold],
                'ordered_at': dates(day[sold]),
            }
        ),
    }


def dates(days):
    return START + pd.to_timedelta(np.round(days * 86_400), 's')


def with_rows(tables, name, **columns):
    added = pd.concat([tables[name], pd.DataFrame(columns)], ignore_index=True)
    return tables | {name: added}
