"""Reruns of "Node-wise Localization of Graph Neural Networks"."""
