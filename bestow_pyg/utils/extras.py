"""Optional dependencies."""

import sys
from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports ``module``, or says how to install the extra that holds it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This needs {module}, which could not be imported ({error}). '
            f'In the bestow_pyg checkout, run: pip install ".[{extra}]"'
        ) from error


def is_instance(value: object, module: str, name: str) -> bool:
    """Whether ``value`` is a ``module.name``, without importing ``module``."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, getattr(loaded, name))
