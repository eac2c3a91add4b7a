"""Columns of a pair of nodes: its structure, its ends and their likeness."""
