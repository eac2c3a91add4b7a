"""Text and wide sparse features as TF-IDF rows, and a dense summary."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.sparse
import torch
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from bestow_pyg.data.blocks import Block, to_tensor
from bestow_pyg.data.columns import UNSPACED
from bestow_pyg.storable import storable

MAX_COMPONENTS = 256
_MAX_TERMS = 50_000
_MAX_SVD_ROWS = 50_000
_MAX_CHARACTERS = 20_000
_WORDS_IN_A_SENTENCE = 8
_EMOJI = '\u2600-\u27bf\U0001f300-\U0001faff'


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
        common = np.flatnonzero(rows_with >= min(min_rows, rows_with.max()))
        # With no entry at all, one empty column stands in.
        size = _MAX_TERMS if counts.nnz else 1
        ranks = np.argsort(-rows_with[common], kind='stable')
        terms = np.sort(common[ranks[:size]])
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
    filled = texts[texts != '']
    sample = filled[:: len(filled) // 2000 + 1]
    words = [len(text[:_MAX_CHARACTERS].split()) for text in sample]
    return bool(words and np.median(words) >= _WORDS_IN_A_SENTENCE)


def count_terms(texts: np.ndarray, wordy: bool) -> scipy.sparse.csr_array:
    """Damped counts of words and pairs, or else of up to four characters."""
    hasher = HashingVectorizer(
        preprocessor=_fold,
        analyzer='word' if wordy else 'char_wb',
        tokenizer=_word_pattern().findall if wordy else None,
        token_pattern=None,
        ngram_range=(1, 2) if wordy else (1, 4),
        n_features=2**22,
        alternate_sign=False,
        norm=None,
        dtype=np.float32,
    )
    counts = hasher.transform(texts)
    counts.data = 1 + np.log(counts.data)
    return scipy.sparse.csr_array(counts)


def _fold(text: str) -> str:
    """One spelling for each case, width and way of writing an accent."""
    return unicodedata.normalize('NFKC', text[:_MAX_CHARACTERS]).casefold()


@cache
def _word_pattern() -> re.Pattern[str]:
    """A word, an emoji, or one character of a script without spaces."""
    # A regular expression's own word would break at each vowel sign of Hindi.
    marks = ''.join(
        character
        for character in map(chr, range(0x2000))
        if unicodedata.category(character).startswith('M')
    )
    alone = f'{UNSPACED}{_EMOJI}'
    letters = rf'[^\W{alone}]+'
    return re.compile(f'[{alone}]|{letters}(?:[{marks}]+(?:{letters})?)*')


def _weigh(
    counts: scipy.sparse.csr_array, terms: np.ndarray, weights: np.ndarray
) -> scipy.sparse.csr_array:
    return normalize(counts[:, terms] @ scipy.sparse.diags_array(weights))
