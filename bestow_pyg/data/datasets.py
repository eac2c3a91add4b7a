"""An earlier path of :mod:`bestow_pyg.datasets`, which programs may use."""

from bestow_pyg.datasets import generate_town, read_bgnn

__all__ = ['generate_town', 'read_bgnn']
