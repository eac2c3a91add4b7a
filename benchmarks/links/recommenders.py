"""Other ways to recommend, each tuned on the period before the test.

A recommender takes a :class:`Past`, and yields a setting and ``[sources, 10]``
targets for each setting that it tries, or only for the one that it is given.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array, csr_matrix
from torch_geometric.nn import LightGCN
from torch_geometric.utils import to_torch_csr_tensor

TOP = 10
Lists = Iterator[tuple[dict, np.ndarray]]


@dataclass(frozen=True)
class Past:
    """Events by position, with their ages in horizons."""

    ends: np.ndarray
    age: np.ndarray
    shape: tuple[int, int]
    repeats: bool

    def counts(self, half_life: float = np.inf) -> csr_array:
        weights = 0.5 ** (self.age / half_life)
        return csr_array((weights, self.ends.astype('i')), self.shape, 'f')

    def best(self, scores: Callable[[slice], np.ndarray]) -> np.ndarray:
        """Each source's top by ``scores``, and then by popularity."""
        had, lists = self.counts(), []
        popular = had.sum(0) / had.sum() * 1e-6
        for start in range(0, self.shape[0], 500):
            rows = slice(start, start + 500)
            own = scores(rows) + popular
            if not self.repeats:
                own[had[rows].nonzero()] = -np.inf
            lists.append(torch.from_numpy(own).topk(TOP).indices.numpy())
        return np.concatenate(lists)


def _grid(chosen: dict | None, *settings: dict) -> list[dict]:
    return [chosen] if chosen else [*settings]


def popular(past: Past, chosen: dict | None) -> Lists:
    for each in _grid(chosen, *({'half_life': x} for x in (0.5, 2, np.inf))):
        counts = past.counts(**each).sum(0)
        every = np.broadcast_to(counts, past.shape)
        yield each, past.best(every.__getitem__)


def own_history(past: Past, chosen: dict | None) -> Lists:
    for each in _grid(chosen, *({'half_life': x} for x in (1, 2, 4, np.inf))):
        counts = past.counts(**each)
        yield each, past.best(lambda rows, x=counts: x[rows].toarray())


def item_neighbours(past: Past, chosen: dict | None) -> Lists:
    from implicit.nearest_neighbours import BM25Recommender, CosineRecommender

    kinds = {'cosine': CosineRecommender, 'bm25': BM25Recommender}
    grid = [{'kind': x, 'half_life': y} for x in kinds for y in (1, 4, np.inf)]
    tables = {}
    for each in _grid(chosen, *grid):
        if each['kind'] not in tables:
            model = kinds[each['kind']](K=100, num_threads=1)
            model.fit(csr_matrix(past.counts().sign(), dtype=float), False)
            tables[each['kind']] = model.similarity
        scores = past.counts(each['half_life']) @ tables[each['kind']]
        yield each, past.best(lambda rows, x=scores: x[rows].toarray())


def als(past: Past, chosen: dict | None) -> Lists:
    from implicit.cpu.als import AlternatingLeastSquares

    grid = [{'alpha': x, 'half_life': y} for x in (1, 30) for y in (2, np.inf)]
    for each in _grid(chosen, *grid):
        model = AlternatingLeastSquares(
            128, 10, iterations=8, num_threads=1, random_state=0
        )
        counts = past.counts(each['half_life'])
        counts.data = 1 + each['alpha'] * counts.data
        model.fit(csr_matrix(counts), False)
        left, right = model.user_factors, model.item_factors.T
        yield each, past.best(lambda rows, x=left, y=right: x[rows] @ y)


def lightgcn(past: Past, chosen: dict | None) -> Lists:
    """PyG's model with its BPR loss, on the whole graph at every step."""
    size, total = past.shape[0], sum(past.shape)
    links = torch.from_numpy(past.ends + np.array([[0], [size]]))
    both = torch.cat([links, links.flip(0)], 1).unique(dim=1)
    weights = both[0].bincount().rsqrt()[both].prod(0)
    adj = to_torch_csr_tensor(both, weights, total)
    for layers in [chosen['layers']] if chosen else (1, 3):
        torch.manual_seed(0)
        model = LightGCN(total, 64, layers, normalize=False)
        optimizer = torch.optim.Adam(model.parameters(), 0.03)
        for step in range(1, chosen['steps'] + 1 if chosen else 91):
            true = links[:, torch.randint(links.size(1), (32_768,))]
            false = torch.randint_like(true[1], size, total)
            pairs = torch.cat([true, torch.stack([true[0], false])], 1)
            optimizer.zero_grad()
            scores = model(adj, pairs).chunk(2)
            model.recommendation_loss(*scores, pairs.unique()).backward()
            optimizer.step()
            if step == chosen['steps'] if chosen else step % 30 == 0:
                z = model.get_embedding(adj).detach().numpy()
                lists = past.best(
                    lambda rows, z=z: z[:size][rows] @ z[size:].T
                )
                yield {'layers': layers, 'steps': step}, lists


RECOMMENDERS = {
    x.__name__: x
    for x in (popular, own_history, item_neighbours, als, lightgcn)
}
