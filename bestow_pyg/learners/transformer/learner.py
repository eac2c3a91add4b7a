"""The learner's settings, and its frozen form."""

import hashlib
import os
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.learners.base import Learner, Model, Resources, TrainingSet
from bestow_pyg.learners.ridge.linear import Linear
from bestow_pyg.learners.ridge.sparse_linear import Text
from bestow_pyg.learners.transformer.cache import (
    TextCache,
    Texts,
    embed_in_chunks,
)
from bestow_pyg.learners.transformer.encoder import TextEncoder, find_revision
from bestow_pyg.learners.transformer.tuning import (
    STEP_COST,
    TunedModel,
    fine_tune,
)
from bestow_pyg.utils.extras import import_extra
from bestow_pyg.utils.storable import storable

_SECONDS_PER_TOKEN = 3e-4
_CHARACTERS_PER_TOKEN = 5
_LEAST = {'epochs': 0, 'max_length': 4, 'batch_size': 1, 'patience': 1}


@storable('learner.transformer')
@dataclass(frozen=True)
class Transformer(Learner):
    """A pretrained encoder that reads the nodes' text.

    Frozen, it gives every learner the texts' embeddings as features, and
    itself predicts by ridge regression on them. Fine-tuned, it is trained on
    each fold, and its predictions are propagated like any other's.

    Args:
        model: A name on the Hugging Face hub, or a folder.
        epochs: The most epochs of fine-tuning. At 0 it is frozen.
        revision: A branch, tag or commit on the hub. A fitted model keeps
            the commit, or for a folder the checksum of its files.
        max_length: Tokens read of each text, at most what the model takes.
        batch_size: Texts in a step of fine-tuning.
        learning_rate: The encoder's peak rate.
        patience: Epochs without gain on the held-out fold before a copy
            stops. ``None`` turns early stopping off.
    """

    model: str | os.PathLike
    epochs: int = 0
    _: KW_ONLY
    revision: str | None = None
    max_length: int = 256
    batch_size: int = 16
    learning_rate: float = 5e-5
    patience: int | None = 1

    name: ClassVar = 'transformer'
    scope: ClassVar = 'bag'
    general: ClassVar = False
    pretrained: ClassVar = True

    @property
    def joins_copies(self) -> bool:  # type: ignore[override]
        return bool(self.epochs)

    def label(self) -> str:
        state = 'fine-tuned' if self.epochs else 'frozen'
        return f'{state} {Path(str(self.model)).name}'

    def lacks(self, shape: Shape) -> str | None:
        return Text().lacks(shape)

    def check(self) -> None:
        if not isinstance(self.model, str | os.PathLike) or not self.model:
            raise TypeError(
                f'Expected the text model to be a name on the Hugging Face '
                f'hub or a folder, but got {self.model!r:.60}. To use a '
                f'loaded one, call save_pretrained on it and its tokenizer.'
            )
        for name, least in _LEAST.items():
            value = getattr(self, name)
            whole = isinstance(value, Integral) and int(value) >= least
            if not whole and (name, value) != ('patience', None):
                raise ValueError(
                    f'Expected {name} to be a whole number of {least} or '
                    f'more, but got {value!r}.'
                )
        rate = self.learning_rate
        if not isinstance(rate, Real) or not 0 < float(rate) < 1:
            raise ValueError(
                f'Expected learning_rate between 0 and 1, but got {rate!r}.'
            )
        import_extra('transformers', 'text')

    def pinned(self) -> 'Transformer':
        name = os.path.expanduser(self.model)
        name = os.path.abspath(name) if os.path.isdir(name) else name
        revision = find_revision(name, self.revision)
        TextEncoder.load(name, revision, self.max_length)
        return replace(self, model=name, revision=revision)

    def load(self) -> TextEncoder:
        name = os.fspath(self.model)
        if os.path.isdir(name):
            find_revision(name, self.revision)  # Refuses changed files.
        return TextEncoder.load(name, self.revision, self.max_length)

    def features(
        self, blocks: list[Block], resources: Resources
    ) -> list[Block]:
        if self.epochs:
            return []
        # Column by column, a long one cannot crowd out the next, and
        # shuffling one for its importance makes no new text to embed.
        columns = [block.values for block in blocks if block.kind == 'text']
        texts = Texts.of(np.concatenate(columns))
        vectors = self._embed(texts, resources)
        rows = texts.rows.view(len(columns), -1).T
        longest = _CHARACTERS_PER_TOKEN * self.max_length
        lengths = [min(len(text), longest) + 1e-3 for text in texts.distinct]
        weights = vectors.new_tensor(lengths)[rows]
        total = embedding_bag(
            rows, vectors, mode='sum', per_sample_weights=weights
        )
        values = normalize(total, out=total).to(resources.device)
        return [Block(self._block, 'vector', values)]

    def takes_weights(self) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> Model:
        if self.epochs:
            return fine_tune(self, training_set)
        rows = _only(self._block, training_set.rows)
        return OnBlock(
            self._block, Linear().fit(replace(training_set, rows=rows))
        )

    def join(self, models: list[TunedModel]) -> Model:
        values = torch.cat([model.answers.values for model in models], 1)
        answers = TextCache(models[0].answers.keys, values)
        copies = [copy for model in models for copy in model.copies]
        return replace(models[0], copies=copies, answers=answers)

    def seconds(self, shape: Shape) -> float:
        if not self.epochs:
            return Linear().seconds(shape)
        readings = STEP_COST * self.epochs * shape.num_train + shape.num_nodes
        tokens = readings * self.max_length * shape.num_copies
        return _SECONDS_PER_TOKEN * tokens

    def __getstate__(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self)}

    @property
    def _block(self) -> str:
        """The embedding's block name, a hash of the settings that make it."""
        recipe = f'{self.model} {self.revision} {self.max_length}'.encode()
        return f'embedding-{hashlib.sha256(recipe).hexdigest()[:16]}'

    @cached_property
    def _first_graph(self) -> list[TextCache]:
        """The fitted graph's embeddings, kept as long as the model is."""
        return []

    def _embed(self, texts: Texts, resources: Resources) -> Tensor:
        parts = list(self._first_graph)
        folder = resources.cache and resources.cache / self._block
        if folder and len(texts.lacking_from(parts).keys):
            parts += TextCache.read_all(folder)
        if len((new := texts.lacking_from(parts)).keys):
            encoder = self.load().to(resources.device)
            for part in embed_in_chunks(
                encoder, new, resources.timer, resources.report
            ):
                parts.append(part)
                if folder:
                    part.write(folder)
        memory = texts.recall(parts)
        if not self._first_graph:
            self._first_graph.append(memory)
        return memory.values


@storable('model.on_block')
@dataclass(frozen=True, eq=False)
class OnBlock:
    """A model of one block alone."""

    block: str
    model: Model

    def predict(self, rows: Rows) -> Tensor:
        return self.model.predict(_only(self.block, rows))


def _only(name: str, rows: Rows) -> Rows:
    return replace(rows, blocks=[b for b in rows.blocks if b.name == name])
