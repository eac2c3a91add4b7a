"""Dated links and their ends, as far as they are known in time."""
