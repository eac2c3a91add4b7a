"""Any PyG adjacency as one CSR matrix, and the affine step over it."""

from bestow_pyg.sparse.adjacency import Adjacency
from bestow_pyg.sparse.extremes import neighbour_extremes
from bestow_pyg.sparse.operator import Operator

__all__ = ['Adjacency', 'Operator', 'neighbour_extremes']
