"""Algorithm 1: bagged learners in layers, with propagation between them."""
