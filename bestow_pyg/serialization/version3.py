"""Format 3: tags for class names, keys for labels, and saved constants."""

import re

from bestow_pyg.serialization.nodes import Body, Node, as_node, bodies, tagged

TAGS_OF_CLASS_NAMES = {
    'Affine': 'model.affine',
    'Answer': 'prediction',
    'Bag': 'bag',
    'Blend': 'blend',
    'Calibration': 'calibration',
    'Candidate': 'candidate',
    'CatBoost': 'learner.catboost',
    'CatBoostModel': 'model.catboost',
    'Conformal': 'conformal',
    'Constant': 'model.constant',
    'Encoder': 'encoder',
    'Estimator': 'learner.estimator',
    'EstimatorModel': 'model.estimator',
    'ExtraTrees': 'learner.extra_trees',
    'Fitted': 'fitted_model',
    'ForestModel': 'model.forest',
    'GNN': 'learner.gnn',
    'GNNCopy': 'model.gnn.copy',
    'GNNModel': 'model.gnn',
    'HeldOut': 'held_out',
    'KNN': 'learner.knn',
    'KNNModel': 'model.knn',
    'Kriging': 'learner.kriging',
    'KrigingModel': 'model.kriging',
    'LGAT': 'learner.lgat',
    'LGCN': 'learner.lgcn',
    'LGIN': 'learner.lgin',
    'LabelAttention': 'learner.label_attention',
    'LabelAttentionModel': 'model.label_attention',
    'LabelPropagation': 'learner.label_propagation',
    'LabelPropagationModel': 'model.label_propagation',
    'LightGBM': 'learner.lightgbm',
    'LightGBMModel': 'model.lightgbm',
    'Linear': 'learner.linear',
    'LinearModel': 'model.linear',
    'MLP': 'learner.mlp',
    'MLPModel': 'model.mlp',
    'Member': 'member',
    'Memory': 'text_cache',
    'Numbers': 'encoder.numbers',
    'OnBlock': 'model.on_block',
    'OneHot': 'encoder.one_hot',
    'Plan': 'plan',
    'Preset': 'preset',
    'RandomForest': 'learner.random_forest',
    'Record': 'fit_summary',
    'Roster': 'node_index',
    'Schema': 'schema',
    'SmoothedRidge': 'learner.smoothed_ridge',
    'SmoothedRidgeModel': 'model.smoothed_ridge',
    'SparseLinear': 'learner.sparse_linear',
    'SparseLinearModel': 'model.sparse_linear',
    'Stack': 'stack',
    'Target': 'target',
    'TermForest': 'learner.term_forest',
    'TermForestModel': 'model.term_forest',
    'Text': 'learner.text',
    'Tfidf': 'tfidf',
    'Transformer': 'learner.transformer',
    'TunedCopy': 'model.transformer.copy',
    'TunedModel': 'model.transformer',
    'Viewer': 'model.label_attention.inputs',
}
_RENAMED_FIELDS = {
    'blend': {'tilt': 'class_weights'},
    'fitted_model': {
        'roster': 'nodes',
        'answer': 'prediction',
        'record': 'summary',
    },
    'node_index': {'wiring': 'neighbour_hash', 'positions': 'embedding'},
    'prediction': {'prediction': 'values', 'clues': 'error_features'},
}
_CLOSED_FORMS = {
    'mean': r'mean',
    'smoothed': r'blend smoothed at (.+)',
    'correct_and_smooth': r'correct and smooth at (.+)',
    'nearby_labels': r'nearby labels \(t=(.+)\)',
    'nearby_errors': r'blend \+ nearby errors \(t=(.+)\)',
}

# A member's number, by its layer and its label.
Numbers = dict[tuple[int, str], int]


def to_version_3(tree: Node) -> None:
    for node in list(tagged(tree)):
        name, body = node.popitem()
        # A user's own storable class keeps its name as its tag.
        node[tag := TAGS_OF_CLASS_NAMES.get(name, name)] = body
        for old, new in _RENAMED_FIELDS.get(tag, {}).items():
            body[new] = body.pop(old)
    for schema in bodies(tree, 'schema'):
        _spell_out_schema(schema)
    for plan in bodies(tree, 'plan'):
        plan['settings'] = _feature_settings(plan['large'])
    for model in bodies(tree, 'fitted_model'):
        _key_candidates(model)


def _spell_out_schema(schema: Body) -> None:
    schema['x_kind'] = 'vector' if schema['x_width'] > 256 else 'number'
    wordy = schema.pop('wordy')
    schema['tokenizer'] = {
        'tokenizer': {
            'words': wordy,
            'longest_ngram': 2 if wordy else 4,
            'num_buckets': 2**22,
            'max_characters': 20_000,
        }
    }


def _feature_settings(large: bool) -> Node:
    settings = {
        'signal_steps': (1, 4) if large else (1, 2, 4, 8),
        'affinity_steps': (1, 2, 4),
        'known_share_steps': (1, 2),
        'mass_floor': 0.04,
        'max_signal_width': 64,
        'smoothing_steps': 10,
        'correcting_steps': 5 if large else 10,
        'correcting_lam': 0.8,
        'narrow_width': 32,
        'leading_components': 64,
        'max_level_shares': 64,
        'damping': 0.85,
    }
    return {'feature_settings': {k: as_node(v) for k, v in settings.items()}}


def _key_candidates(model: Body) -> None:
    stack, numbers = model['stack']['stack'], {}
    for number, member in enumerate(bodies(stack['plan'], 'member')):
        numbers[member['layer'], member.pop('name')] = number
        member['number'] = number
    for pair in stack['bags']['dict']:
        pair[0] = numbers[tuple(pair[0]['tuple'])]
    for candidate in bodies(list(model.values()), 'candidate'):
        name, derived = candidate.pop('name'), candidate.pop('derived')
        candidate |= _key(name, candidate['layer'], {} if derived else numbers)
    summary = model['summary']['fit_summary']
    ensemble, *rows = (dict(x['dict']) for x in summary['leaderboard']['list'])
    summary['seconds'] = ensemble['seconds']
    summary['leaderboard'] = {'list': [_entry(row, numbers) for row in rows]}


def _entry(row: Body, numbers: Numbers) -> Node:
    label, layer = row['candidate'], row['layer']
    # A user's learner may be labelled 'mean' too, but only it took seconds.
    is_prior = label == 'mean' and not row['seconds']
    key = _key(label, layer, {} if is_prior else numbers)
    candidate = {**key, 'layer': layer, 'needs': {'frozenset': []}}
    return {
        'leaderboard_entry': {
            'candidate': {'candidate': candidate},
            'score': row['score'],
            'seconds': row['seconds'],
        }
    }


def _key(label: str, layer: int, numbers: Numbers) -> Body:
    if (layer, label) in numbers:
        number = numbers[layer, label]
        return {'kind': 'learner', 'parameters': as_node((number,))}
    for kind, pattern in _CLOSED_FORMS.items():
        if found := re.fullmatch(pattern, label):
            values = (
                int(x) if x.isdigit() else float(x) for x in found.groups()
            )
            return {'kind': kind, 'parameters': as_node(tuple(values))}
    raise ValueError(f'unknown candidate {label!r}')
