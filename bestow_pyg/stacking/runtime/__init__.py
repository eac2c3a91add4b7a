"""Keeping a fit within its time and memory, and reporting on it."""
