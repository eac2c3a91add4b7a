"""Benchmarks of data that does not fit in memory, or on one machine."""
