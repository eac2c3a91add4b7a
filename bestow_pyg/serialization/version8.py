"""Format 8: link models, and a saved ``Predictor``."""

from bestow_pyg.serialization.nodes import Body, Node, bodies

# By tag, the value that keeps the answers of a model saved without the field.
_ADDED: dict[str, Body] = {
    'fitted_model': {'edges': None},
    'prediction': {'nodes': None},
    'learner.lightgbm': {'vector_width': None},
    'learner.mlp': {'optimizer': 'adamw'},
    'learner.label_attention': {'optimizer': 'adamw'},
    'learner.kriging': {'reads_all_labels': False},
    'model.kriging': {'reads_all_labels': False},
}


def to_version_8(tree: Node) -> None:
    for tag, fields in _ADDED.items():
        for body in bodies(tree, tag):
            body |= fields
