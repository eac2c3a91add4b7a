"""A Hugging Face encoder as a learner, frozen or fine-tuned."""

from bestow_pyg.learners.transformer.learner import Transformer

__all__ = ['Transformer']
