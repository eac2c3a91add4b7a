"""The methods that ours is measured against. None uses ``bestow_pyg``.

Each takes a :class:`~benchmarks.peers.task.Task` and returns an array of
shape [nodes, outputs]: one column of values, or a probability a class.
"""
