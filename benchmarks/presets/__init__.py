"""Benchmarks of what the presets cost."""
