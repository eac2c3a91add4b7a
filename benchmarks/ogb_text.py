"""Raw text for OGB's nodes, which OGB's own archives do not hold.

ogbn-arxiv: ``titleabs.tsv.gz``, from
https://snap.stanford.edu/ogb/data/misc/ogbn_arxiv/titleabs.tsv.gz.

ogbn-products: a folder with ``trn.json`` and ``tst.json``, gzipped or not,
from Amazon-3M's raw text in the Extreme Classification Repository.
"""

import csv
import warnings
from pathlib import Path

import pandas as pd
from torch_geometric.data import Data


def attach_text(
    data: Data, name: str, dataset_folder: Path, text_path: Path
) -> None:
    """Sets ``data.text`` to each node's title and abstract or description.

    Args:
        name: ``'ogbn-arxiv'`` or ``'ogbn-products'``.
        dataset_folder: OGB's folder for it, which holds ``mapping/``.
        text_path: The file for arxiv, or the folder for products.
    """
    if name not in _SOURCES:
        raise ValueError(
            f'Expected one of {list(_SOURCES)}, which have raw text, but got '
            f'{name!r}.'
        )
    file, column, read = _SOURCES[name]
    mapping = Path(dataset_folder, 'mapping', file)
    keys = pd.read_csv(mapping, dtype={column: str}, index_col=0)[column]
    keys = keys.sort_index()
    if not keys.index.equals(pd.RangeIndex(data.num_nodes)):
        raise ValueError(
            f'{mapping} lists {len(keys):,} nodes, but must list each of the '
            f"graph's {data.num_nodes:,} once. Pass the graph's own folder."
        )
    table = read(Path(text_path)).fillna('').drop_duplicates('key')
    table = table.set_index('key')
    texts = (table['title'] + '\n' + table['body']).str.strip().reindex(keys)
    if missing := int(texts.isna().sum()):
        count = f'{text_path} lacks {missing:,} of the {len(keys):,} nodes'
        if missing > len(keys) / 2:
            raise ValueError(f'{count}. Pass the raw text of {name}.')
        warnings.warn(f'{count}. Their text is empty.', stacklevel=2)
    data.text = texts.fillna('').tolist()


def _read_papers(path: Path) -> pd.DataFrame:
    # Titles hold unpaired quotes. A row with no id matches no node.
    return pd.read_csv(
        path,
        sep='\t',
        names=['key', 'title', 'body'],
        usecols=range(3),
        dtype=str,
        quoting=csv.QUOTE_NONE,
        keep_default_na=False,
    )


def _read_products(folder: Path) -> pd.DataFrame:
    parts = []
    for stem in ('trn', 'tst'):
        if not (path := min(folder.glob(f'{stem}.json*'), default=None)):
            raise FileNotFoundError(
                f'{folder} holds no {stem}.json or {stem}.json.gz. Pass the '
                f"folder of Amazon-3M's raw text."
            )
        # Each line also lists its labels, too many to hold at once.
        with pd.read_json(
            path, lines=True, dtype=False, chunksize=50_000
        ) as chunks:
            parts += [chunk[['uid', 'title', 'content']] for chunk in chunks]
    return pd.concat(parts).set_axis(['key', 'title', 'body'], axis=1)


_SOURCES = {
    'ogbn-arxiv': ('nodeidx2paperid.csv.gz', 'paper id', _read_papers),
    'ogbn-products': ('nodeidx2asin.csv.gz', 'asin', _read_products),
}
