"""A generated shop, as dated tables."""

import numpy as np
import pandas as pd

_OPENING = np.datetime64('2024-01-01', 's')
_DAY = 86_400
_DAYS = 540
_CATEGORIES = ('coffee', 'tea', 'snacks', 'kitchen', 'gifts')
_SUPPLIERS = tuple(f'supplier {letter}' for letter in 'ABCDEFGHIJKL')
_REGIONS = ('north', 'east', 'south', 'west')
_TOPICS = ('damaged item', 'late delivery', 'question')


def generate_shop(
    num_customers: int = 2_000, seed: int = 0, *, taste: float = 0.0
) -> dict[str, pd.DataFrame]:
    """The customers, products, orders and tickets of 18 months in a shop.

    Each customer orders at a steady rate of their own, about 20 times in all,
    until they leave for good. They mostly leave after a bad order, which
    often brings a support ticket, and most bad orders come from two
    suppliers. So who will order nothing next month follows from recent
    orders, their products and the tickets, and hardly from a customer's own
    columns.

    Args:
        taste: The share of a customer's orders that go to a few products of
            one category, which they like. The others go to any product.
    """
    if num_customers < 1:
        raise ValueError(
            f'num_customers must be 1 or more, but it is {num_customers}.'
        )
    rng = np.random.default_rng(seed)
    joined = np.sort(rng.uniform(0, 0.9 * _DAYS, num_customers))
    products, risk = _products(max(24, num_customers // 20), rng)

    rate = rng.gamma(6, 0.022, num_customers)
    counts = 1 + rng.poisson(rate * (_DAYS - joined))
    who = np.repeat(np.arange(num_customers), counts)
    # Sorting these sums sorts each customer's shares of their time.
    share = np.sort(who + rng.random(len(who))) - who
    day = joined[who] + share * (_DAYS - joined[who])
    product = rng.integers(0, len(products), len(who))
    if taste:
        liked = _liked_products(who, products, rng)
        product = np.where(rng.random(len(who)) < taste, liked, product)
    is_bad = rng.random(len(who)) < risk[product]
    leaves = rng.random(len(who)) < np.where(is_bad, 0.4, 0.003)
    left_before: np.ndarray = np.cumsum(leaves) - leaves
    stays = left_before == left_before[np.cumsum(counts) - counts][who]
    rows = np.flatnonzero(stays)
    rows = rows[np.argsort(day[rows])]
    who, day, product = who[rows], day[rows], product[rows]

    quantity = 1 + rng.poisson(0.6, len(rows))
    orders = pd.DataFrame(
        {
            'order_id': np.arange(1, len(rows) + 1),
            'customer_id': who + 1,
            'product_id': product + 1,
            'ordered_at': _dates(day),
            'quantity': quantity,
            'amount': (quantity * products.price.to_numpy()[product]).round(2),
        }
    )
    return {
        'customers': _customers(joined, rng),
        'products': products,
        'orders': orders,
        'tickets': _tickets(who, day, is_bad[rows], rng),
    }


def _customers(joined: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    size = len(joined)
    return pd.DataFrame(
        {
            'customer_id': np.arange(1, size + 1),
            'joined_at': _dates(joined),
            'region': _named(rng.integers(0, len(_REGIONS), size), _REGIONS),
            'age': rng.integers(18, 80, size),
        }
    )


def _products(
    size: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """The products, and each one's chance of making a bad order."""
    supplier = rng.permutation(size) % len(_SUPPLIERS)
    category = rng.integers(0, len(_CATEGORIES), size)
    products = pd.DataFrame(
        {
            'product_id': np.arange(1, size + 1),
            'category': _named(category, _CATEGORIES),
            'supplier': _named(supplier, _SUPPLIERS),
            'price': rng.lognormal(2.4, 0.6, size).round(2),
        }
    )
    return products, np.where(supplier < 2, 0.4, 0.005)


def _liked_products(
    who: np.ndarray, products: pd.DataFrame, rng: np.random.Generator
) -> np.ndarray:
    """For each order, a product like its customer's favourite."""
    alike = products.sort_values(['category', 'price']).index.to_numpy()
    favourite = rng.integers(0, len(alike), who[-1] + 1)[who]
    return alike[
        (favourite + rng.normal(0, 3, len(who)).round().astype(int))
        % len(alike)
    ]


def _tickets(
    who: np.ndarray,
    day: np.ndarray,
    is_bad: np.ndarray,
    rng: np.random.Generator,
) -> pd.DataFrame:
    rows = np.flatnonzero(rng.random(len(who)) < np.where(is_bad, 0.7, 0.02))
    opened = day[rows] + rng.exponential(1, len(rows))
    order = np.argsort(opened)[: np.count_nonzero(opened < day[-1])]
    rows, opened = rows[order], opened[order]
    topic = rng.integers(0, 2, len(rows)) + ~is_bad[rows]
    return pd.DataFrame(
        {
            'ticket_id': np.arange(1, len(rows) + 1),
            'customer_id': who[rows] + 1,
            'opened_at': _dates(opened),
            'topic': _named(topic, _TOPICS),
        }
    )


def _dates(days: np.ndarray) -> np.ndarray:
    return _OPENING + (days * _DAY).astype('timedelta64[s]')


def _named(codes: np.ndarray, names: tuple[str, ...]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, names)
