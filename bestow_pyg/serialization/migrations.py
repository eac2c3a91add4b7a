"""One function for each format version, which rewrites the one before it.

A migration sees the JSON tree alone. It never imports a stored class or a
constant, since those go on changing and the old files do not.
"""

from collections.abc import Callable

from bestow_pyg.serialization.nodes import Body, Node, as_node, bodies
from bestow_pyg.serialization.version3 import to_version_3
from bestow_pyg.serialization.version7 import to_version_7
from bestow_pyg.serialization.version8 import to_version_8
from bestow_pyg.serialization.version9 import to_version_9


def _to_version_2(tree: Node) -> None:
    for preset in bodies(tree, 'Preset'):
        preset.setdefault('calibration', False)
    for blend in bodies(tree, 'Blend'):
        blend.setdefault('calibration', None)


def _to_version_4(tree: Node) -> None:
    for model in bodies(tree, 'model.affine') + bodies(tree, 'model.mlp'):
        model['link_kind'] = None
    for settings in bodies(tree, 'feature_settings'):
        settings |= {'embedding_width': 16, 'max_summarised_targets': 1}


def _to_version_5(tree: Node) -> None:
    added: dict[str, Body] = {
        'preset': {
            'typed_paths': False,
            'use_time': False,
            'added_learners': as_node(()),
        },
        'plan': {'paths': None},
        'fitted_model': {'time_folds': None, 'profile': None},
        'target': {'given_names': None},
        'target.several': {'given_names': None},
    }
    _add_fields(tree, added)


def _to_version_6(tree: Node) -> None:
    added: dict[str, Body] = {
        'held_out': {'sample_weight': None},
        'path_columns': {'fading': as_node(())},
        'path_plan': {
            'dates': None,
            'dated_stores': as_node(()),
            'dated_parents': as_node(()),
        },
        'preset': {'column_screen': False, 'value_link': False},
        'encoder.numbers': {'clips': None},
        'model.linear': {'effects': None},
        'target': {'value_link': None},
        'target.several': {'value_link': None},
        'schema': {'x_columns': None},
    }
    _add_fields(tree, added)


def _add_fields(tree: Node, added: dict[str, Body]) -> None:
    for tag, fields in added.items():
        for body in bodies(tree, tag):
            body |= fields


_MIGRATIONS: dict[int, Callable[[Node], None]] = {
    2: _to_version_2,
    3: to_version_3,
    4: _to_version_4,
    5: _to_version_5,
    6: _to_version_6,
    7: to_version_7,
    8: to_version_8,
    9: to_version_9,
}
FORMAT_VERSION = max(_MIGRATIONS)


def migrate(tree: Node, version: int) -> Node:
    """Brings a tree of format ``version`` up to date, in place."""
    for later in range(version + 1, FORMAT_VERSION + 1):
        _MIGRATIONS[later](tree)
    return tree
