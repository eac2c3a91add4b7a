"""A model in use: a ``Predictor``, its reasons, and the server."""
