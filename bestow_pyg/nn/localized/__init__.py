"""Graph convolutions whose weights are local to each node and edge."""

from bestow_pyg.nn.localized.contexts import Contexts
from bestow_pyg.nn.localized.conv import LGATConv, LGCNConv, LGINConv
from bestow_pyg.nn.localized.models import LGAT, LGCN, LGIN, LocalizedGNN

__all__ = [
    'LGAT',
    'LGCN',
    'LGIN',
    'Contexts',
    'LGATConv',
    'LGCNConv',
    'LGINConv',
    'LocalizedGNN',
]
