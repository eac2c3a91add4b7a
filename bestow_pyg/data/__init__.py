"""From a user's graph to one checked ``Problem``."""
