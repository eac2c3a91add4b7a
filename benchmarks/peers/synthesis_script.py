"""Runs featuretools, alone, under the Python that has it.

Usage: ``python synthesis_script.py FOLDER``. ``synthesis.py`` fills the
folder, and reads ``_answer.parquet`` and ``_seconds.npy`` from it.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import featuretools as ft
import numpy as np
import pandas as pd

_TYPES = {'f': 'Double', 'i': 'Integer', 'M': 'Datetime'}


class _EntitySet(ft.EntitySet):
    """With two links to one table, `approximate` asks for 'table[link]'."""

    def __getitem__(self, name: str) -> pd.DataFrame:
        return super().__getitem__(name.partition('[')[0])


def read_entity_set(folder: Path, tables: dict) -> ft.EntitySet:
    entities = _EntitySet()
    for name, table in tables.items():
        frame = pd.read_parquet(folder / f'{name}.parquet')
        later = {'_known_at': table['later']} if table['later'] else None
        entities.add_dataframe(
            frame,
            name,
            index='_row',
            time_index='_time' if '_time' in frame else None,
            secondary_time_index=later,
            logical_types={x: _TYPES[frame[x].dtype.kind] for x in frame},
        )
    for name, table in tables.items():
        for link, parent in table['links'].items():
            entities.add_relationship(parent, '_row', name, link)
    return entities


def is_aggregate(feature: ft.FeatureBase) -> bool:
    return isinstance(feature, ft.AggregationFeature) or any(
        map(is_aggregate, feature.base_features)
    )


def main(folder: Path) -> None:
    job = json.loads((folder / '_job.json').read_text())
    started = time.process_time()
    entities = read_entity_set(folder, job['tables'])
    features = ft.dfs(
        entityset=entities,
        target_dataframe_name=job['predicted'],
        agg_primitives=job['primitives'],
        trans_primitives=[],
        max_depth=2,
        features_only=True,
    )
    # The joined table has the plain columns, and the last id is no quantity.
    features = [
        feature
        for feature in features
        if is_aggregate(feature)
        and 'numeric' in feature.column_schema.semantic_tags
    ]
    cutoffs = pd.read_parquet(folder / '_cutoffs.parquet')
    defined = time.process_time()
    matrix = ft.calculate_feature_matrix(
        features, entities, cutoffs, approximate=job['approximate']
    )
    seconds = time.process_time() - np.array([defined, started])
    np.save(folder / '_seconds.npy', seconds)
    matrix.astype('float32').to_parquet(folder / '_answer.parquet')


if __name__ == '__main__':
    warnings.simplefilter('ignore', FutureWarning)
    main(Path(sys.argv[1]))
