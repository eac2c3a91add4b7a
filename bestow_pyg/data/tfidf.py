"""Text and wide sparse features as TF-IDF rows, and a dense summary."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import torch
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from bestow_pyg.data.blocks import Block, to_tensor
from bestow_pyg.storable import storable

MAX_COMPONENTS = 256
_MAX_TERMS = 50_000
_MAX_SVD_ROWS = 50_000
_MAX_CHARACTERS = 20_000
_WORDS_IN_A_SENTENCE = 8


@storable
@dataclass(frozen=True, eq=False)
class Tfidf:
    """Weights for the commonest columns of a count matrix, and their SVD."""

    terms: np.ndarray
    weights: np.ndarray
    components: np.ndarray

    @classmethod
    def fit(cls, counts: scipy.sparse.csr_array, min_rows: int) -> 'Tfidf':
        num_rows, width = counts.shape
        rows_with = np.bincount(counts.indices, minlength=width)
        commonest = np.argsort(-rows_with, kind='stable')[:_MAX_TERMS]
        size = max(int((rows_with >= min_rows).sum()), 1)
        terms = np.sort(commonest[:size])
        weights = 1 + np.log((1 + num_rows) / (1 + rows_with[terms]))
        weights = weights.astype(np.float32)
        stride = -(-num_rows // _MAX_SVD_ROWS)
        sample = _weigh(counts[::stride], terms, weights)
        rank = min(MAX_COMPONENTS, *sample.shape)
        components = randomized_svd(sample, rank, n_iter=3, random_state=0)[2]
        return cls(terms, weights, np.ascontiguousarray(components.T))

    def blocks(
        self, name: str, counts: scipy.sparse.csr_array, device: torch.device
    ) -> list[Block]:
        rows = _weigh(counts, self.terms, self.weights)
        summary = to_tensor(rows @ self.components, device)
        return [
            Block(name, 'sparse', rows),
            Block(f'{name} svd', 'vector', summary),
        ]


def is_wordy(texts: np.ndarray) -> bool:
    """Whether whole words say enough: not in names or unspaced scripts."""
    sample = [text for text in texts[:: len(texts) // 2000 + 1] if text]
    words = [len(text[:_MAX_CHARACTERS].split()) for text in sample]
    return bool(words and np.median(words) >= _WORDS_IN_A_SENTENCE)


def count_terms(texts: np.ndarray, wordy: bool) -> scipy.sparse.csr_array:
    """Damped counts of words, or else of runs of up to four characters."""
    hasher = HashingVectorizer(
        analyzer='word' if wordy else 'char_wb',
        ngram_range=(1, 1) if wordy else (1, 4),
        n_features=2**22,
        alternate_sign=False,
        norm=None,
        dtype=np.float32,
    )
    counts = hasher.transform(text[:_MAX_CHARACTERS] for text in texts)
    counts.data = 1 + np.log(counts.data)
    return scipy.sparse.csr_array(counts)


def _weigh(
    counts: scipy.sparse.csr_array, terms: np.ndarray, weights: np.ndarray
) -> scipy.sparse.csr_array:
    return normalize(counts[:, terms] @ scipy.sparse.diags_array(weights))
