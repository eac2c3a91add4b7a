"""Format 9: the stackers' inputs, and a calibration's contrasts."""

from bestow_pyg.serialization.nodes import Node, bodies


def to_version_9(tree: Node) -> None:
    for settings in bodies(tree, 'feature_settings'):
        settings |= {'stacked_width': None, 'discounts_hubs': False}
    for preset in bodies(tree, 'preset'):
        preset['contrasts'] = False
    for calibration in bodies(tree, 'calibration'):
        calibration['contrasts'] = None
    for trees in bodies(tree, 'learner.lightgbm'):
        # It shaped the fit alone, and no answer depends on it.
        del trees['vector_width']
