"""Benchmarks of link prediction and recommendation."""
