"""From a shop's orders to the ten products that each customer buys next."""

import argparse

from bestow_pyg import LinkEnsemble
from bestow_pyg.datasets import generate_shop

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--customers', type=int, default=2_000)
parser.add_argument('--preset', default='default')
args = parser.parse_args()

# Frames by name. A folder, a database's URL or the orders alone work too.
shop = generate_shop(args.customers, taste=0.7)

model = LinkEnsemble(preset=args.preset, metric='recall@10').fit(
    shop,
    events='orders',
    source='customer_id',
    target='product_id',
    horizon='28D',
)

# What they will buy, and then only what they have never had.
print(model.recommend(sources=[1]).to_string(index=False))
print(model.recommend(sources=[1], repeats=False).to_string(index=False))

for name, score in model.baselines_.items():
    print(f'{name}: {score:.3f}')
print(f'recall@10 on {model.score_source_}: {model.score_:.3f}')
