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

from bestow_pyg.data.columns.blocks import Block, Origin, to_tensor
from bestow_pyg.data.columns.kinds import UNSPACED
from bestow_pyg.utils.ranges import sample_evenly
from bestow_pyg.utils.storable import storable

MAX_COMPONENTS = 256
_MAX_TERMS = 50_000
_MAX_SVD_ROWS = 50_000
# From this share of entries, dense products are the quicker.
_DENSE_SHARE = 0.1
_WORDS_IN_A_SENTENCE = 8
_EMOJI = '\u2600-\u27bf\U0001f300-\U0001faff'


@storable('tfidf')
@dataclass(frozen=True, eq=False)
class Tfidf:
    """Weights for the commonest columns of a count matrix, and their SVD."""

    terms: np.ndarray
    weights: np.ndarray
    components: np.ndarray

    @classmethod
    def fit(
        cls, counts: scipy.sparse.csr_array, min_rows: int, rank: int
    ) -> 'Tfidf':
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
        rank = min(rank, *sample.shape)
        if sample.nnz > _DENSE_SHARE * sample.shape[0] * sample.shape[1]:
            sample = sample.toarray()
        components = randomized_svd(sample, rank, n_iter=3, random_state=0)[2]
        return cls(terms, weights, np.ascontiguousarray(components.T))

    def weigh(self, counts: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
        return _weigh(counts, self.terms, self.weights)

    def blocks(
        self,
        name: str,
        origin: Origin,
        counts: scipy.sparse.csr_array,
        device: torch.device,
    ) -> list[Block]:
        rows = self.weigh(counts)
        summary = to_tensor(rows @ self.components, device)
        return [
            Block(name, 'sparse', rows, origins=(origin,)),
            Block(
                f'{name} svd',
                'vector',
                summary,
                origins=(origin.through((), 'svd'),),
            ),
        ]


@storable('tokenizer')
@dataclass(frozen=True)
class Tokenizer:
    """How texts become hashed counts of n-grams.

    Attributes:
        words: Whether the n-grams are of words, and not of characters.
    """

    words: bool = False
    longest_ngram: int = 4
    num_buckets: int = 2**22
    max_characters: int = 20_000

    @classmethod
    def fit(cls, texts: np.ndarray) -> 'Tokenizer':
        """Chooses words, or characters for names and for unspaced scripts."""
        filled = texts[texts != '']
        sample = sample_evenly(filled, 2000)
        words = [len(text[: cls.max_characters].split()) for text in sample]
        if words and np.median(words) >= _WORDS_IN_A_SENTENCE:
            return cls(words=True, longest_ngram=2)
        return cls()

    def count(self, texts: np.ndarray) -> scipy.sparse.csr_array:
        """The counts, damped by a logarithm."""
        if not len(texts):
            return scipy.sparse.csr_array((0, self.num_buckets), dtype='f')
        hasher = HashingVectorizer(
            preprocessor=self._fold,
            analyzer='word' if self.words else 'char_wb',
            tokenizer=_word_pattern().findall if self.words else None,
            token_pattern=None,
            ngram_range=(1, self.longest_ngram),
            n_features=self.num_buckets,
            alternate_sign=False,
            norm=None,
            dtype=np.float32,
        )
        counts = hasher.transform(texts)
        counts.data = 1 + np.log(counts.data)
        return scipy.sparse.csr_array(counts)

    def _fold(self, text: str) -> str:
        """Normalises case, width and accents."""
        text = text[: self.max_characters]
        return unicodedata.normalize('NFKC', text).casefold()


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
    rows = counts[:, terms] @ scipy.sparse.diags_array(weights)
    return normalize(rows) if rows.shape[0] else rows
