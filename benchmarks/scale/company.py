"""A generated database of 20 tables with no times, for measuring scale."""

import numpy as np
import pandas as pd

from bestow_pyg import Table

PREDICTED, TARGET = 'customers', 'churned'
# Each table's rows at scale 1, which sum to 5 million, and its parents.
LAYOUT = {
    'regions': (20, ()),
    'plans': (10, ()),
    'categories': (70, ()),
    'stores': (900, ('regions',)),
    'suppliers': (4_000, ('regions',)),
    'campaigns': (1_000, ()),
    'tags': (4_000, ()),
    'agents': (10_000, ('stores',)),
    'products': (80_000, ('categories', 'suppliers')),
    'customers': (500_000, ('regions', 'plans')),
    'devices': (300_000, ('customers',)),
    'orders': (900_000, ('customers', 'stores')),
    'order_lines': (1_300_000, ('orders', 'products')),
    'payments': (500_000, ('orders',)),
    'tickets': (200_000, ('customers', 'agents')),
    'reviews': (200_000, ('customers', 'products')),
    'customer_campaigns': (400_000, ('customers', 'campaigns')),
    'wishlists': (250_000, ('customers', 'products')),
    'product_tags': (150_000, ('products', 'tags')),
    'referrals': (200_000, ('customers', 'customers')),
}
LINK_TABLES = ('customer_campaigns', 'wishlists', 'product_tags', 'referrals')
# A few rows of these take most of the links.
HUBS = ('stores', 'products', 'campaigns', 'tags')
_FEWEST_ROWS = 10
_KINDS = [f'kind {letter}' for letter in 'ABCDEFGH']


def generate(scale: float = 1.0) -> dict[str, pd.DataFrame]:
    """Each keyed table has a ``score``, an ``amount`` and a ``kind``.

    Whether a customer has churned follows from the scores of the customer,
    their plan, their tickets and their orders' stores, and from noise.
    """
    rng, frames = np.random.default_rng(0), {}
    for name, (rows, _) in LAYOUT.items():
        size, columns = max(round(rows * scale), _FEWEST_ROWS), {}
        if name not in LINK_TABLES:
            columns = {
                'id': np.arange(size),
                'score': rng.normal(size=size),
                'amount': rng.lognormal(size=size).round(2),
                'kind': pd.Categorical.from_codes(
                    rng.integers(len(_KINDS), size=size), _KINDS
                ),
            }
        for column, parent in _links(name).items():
            place = rng.random(size) ** (4 if parent in HUBS else 1)
            columns[column] = (place * len(frames[parent])).astype(int)
        frames[name] = pd.DataFrame(columns)
    customers = frames[PREDICTED]
    risk = _risk(frames) + rng.logistic(0, 0.3, len(customers))
    customers[TARGET] = (risk > risk.median()).astype(int)
    customers['split'] = np.where(rng.random(len(risk)) < 0.8, 'train', 'test')
    return frames


def schema() -> dict[str, Table]:
    return {
        name: Table(
            key=() if name in LINK_TABLES else 'id', links=_links(name)
        )
        for name in LAYOUT
    }


def _links(name: str) -> dict[str, str]:
    parents = LAYOUT[name][1]
    return {
        f'{"other_" * (parent in parents[:place])}{parent}_id': parent
        for place, parent in enumerate(parents)
    }


def _risk(frames: dict[str, pd.DataFrame]) -> pd.Series:
    customers, orders = frames[PREDICTED], frames['orders']
    plan = customers['plans_id'].map(frames['plans']['score'])
    risk = 0.5 * (customers['score'] + plan)
    stores = orders['stores_id'].map(frames['stores']['score'])
    for rows in frames['tickets'], orders.assign(score=stores):
        means = rows.groupby('customers_id')['score'].mean()
        risk += means.reindex(risk.index, fill_value=0)
    return risk
