"""Algorithm 1 on the paper's own House, County, VK or Avazu folder.

They are in datasets.zip, at https://github.com/nd7141/bgnn.
"""

import argparse

from bestow_pyg import StackedEnsemble
from bestow_pyg.datasets import read_bgnn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('folder', help='such as datasets/county')
parser.add_argument('--split', type=int, default=0)
parser.add_argument('--preset', default='paper')
args = parser.parse_args()

data = read_bgnn(args.folder, args.split)
model = StackedEnsemble(preset=args.preset, task='regression').fit(data)
print(f'Test RMSE: {model.evaluate(data, data.test_mask)["rmse"]:.3f}')
