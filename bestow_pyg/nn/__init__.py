"""Layers for PyG models."""

from bestow_pyg.nn.energy_propagation import EnergyPropagation
from bestow_pyg.nn.localized import (
    LGAT,
    LGCN,
    LGIN,
    LGATConv,
    LGCNConv,
    LGINConv,
)

__all__ = [
    'LGAT',
    'LGCN',
    'LGIN',
    'EnergyPropagation',
    'LGATConv',
    'LGCNConv',
    'LGINConv',
]
