"""Bagged, stacked ensembles with graph propagation, for PyG."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bestow_pyg import learners, nn, transforms
    from bestow_pyg.ensemble import StackedEnsemble
    from bestow_pyg.links import LinkEnsemble
    from bestow_pyg.nn import EnergyPropagation
    from bestow_pyg.serving.http.server import serve
    from bestow_pyg.serving.predictor import Predictor
    from bestow_pyg.stacking.inference.shift.profile import ShiftWarning
    from bestow_pyg.stacking.presets import Preset
    from bestow_pyg.tables import (
        EventLabels,
        Table,
        make_labels,
        read_database,
        read_tables,
    )

__version__ = '0.1.0'

__all__ = [
    'EnergyPropagation',
    'EventLabels',
    'LinkEnsemble',
    'Predictor',
    'Preset',
    'ShiftWarning',
    'StackedEnsemble',
    'Table',
    'learners',
    'make_labels',
    'nn',
    'read_database',
    'read_tables',
    'serve',
    'transforms',
]

# Names load on first use, so that `bestow --help` does not wait for torch.
_HOMES = {
    'EnergyPropagation': 'nn',
    'EventLabels': 'tables',
    'LinkEnsemble': 'links',
    'Predictor': 'serving.predictor',
    'Preset': 'stacking.presets',
    'ShiftWarning': 'stacking.inference.shift.profile',
    'StackedEnsemble': 'ensemble',
    'Table': 'tables',
    'make_labels': 'tables',
    'read_database': 'tables',
    'read_tables': 'tables',
    'serve': 'serving.http.server',
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f'{__name__}.{_HOMES[name]}'), name)
    if name in __all__:
        return import_module(f'{__name__}.{name}')
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')


def __dir__() -> list[str]:
    return __all__
