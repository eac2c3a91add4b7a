"""Predicting and recommending links."""

from bestow_pyg.links.ensemble import LinkEnsemble

__all__ = ['LinkEnsemble']
