"""The localized convolutions: one mechanism and three aggregations."""

from collections.abc import Iterator
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, Parameter
from torch_geometric.typing import Adj

from bestow_pyg.nn.localized.contexts import Contexts
from bestow_pyg.nn.localized.levels import (
    EdgeLevel,
    NodeLevel,
    he_normal_,
    leaky,
    project,
)
from bestow_pyg.nn.localized.rows import Features, SparseRows, dropout

MAX_SQUARE = 64
SMALL = 0.01


class LocalizedConv(Module):
    r"""The base of the operators from `"Node-wise Localization of Graph
    Neural Networks" <https://arxiv.org/abs/2110.14322>`_. The message from
    :math:`u` to :math:`v` is

    .. math::
        m_{uv} = (W_v h_u + e) \odot a_{uv} + b_{uv}, \qquad
        W_v = W \odot a_v + b_v,

    where :math:`a_v, b_v` depend on the mean of :math:`v` and its neighbours,
    and :math:`a_{uv}, b_{uv}` on :math:`h_u` and :math:`h_v`. Self-loops are
    added, and repeated edges count once.

    Args:
        in_channels (int): Size of each input sample.
        out_channels (int): Size of each head's output.
        heads (int, optional): Number of independent copies, whose outputs
            are concatenated. (default: :obj:`1`)
        node_level (bool, optional): Localize the weights to each target.
            (default: :obj:`True`)
        edge_level (bool, optional): Localize each message to its edge.
            (default: :obj:`True`)
        film (bool, optional): In place of both levels, scale and shift each
            message by its target alone. (default: :obj:`False`)
        rank (int, optional): Rank of the maps from a context to :math:`a_v`
            and :math:`b_v`. :obj:`None` is full rank up to 64 inputs, and
            :obj:`out_channels` beyond. (default: :obj:`None`)
        dropout (float, optional): Dropout of the messages, and of the weights
            or the attention coefficients. (default: :obj:`0`)

    Shapes:
        - **input:** dense or sparse node features :math:`(|V|, F_{in})`,
          edge indices :math:`(2, |E|)`
        - **output:** node features :math:`(|V|, H \cdot F_{out})`
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        heads: int = 1,
        node_level: bool = True,
        edge_level: bool = True,
        film: bool = False,
        rank: int | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        if rank is None:
            rank = in_channels if in_channels <= MAX_SQUARE else out_channels
        _check_sizes(
            in_channels=in_channels,
            out_channels=out_channels,
            heads=heads,
            rank=rank,
        )
        if not 0 <= dropout < 1:
            raise ValueError(f'dropout is {dropout}; expected one in [0, 1)')
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.heads = heads
        self.dropout = dropout
        self.weight = Parameter(torch.empty(in_channels, heads, out_channels))
        self.message_bias = Parameter(torch.empty(heads, out_channels))
        self.node_level: NodeLevel | None = None
        self.edge_level: EdgeLevel | None = None
        if node_level and not film:
            self.node_level = NodeLevel(in_channels, heads, rank)
        if edge_level or film:
            self.edge_level = EdgeLevel(
                in_channels, heads * out_channels, target_only=film
            )
        self._add_parameters()
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter in self.parameters(recurse=False):
            torch.nn.init.uniform_(parameter, -SMALL, SMALL)
        for level in (self.node_level, self.edge_level):
            if level is not None:
                level.reset_parameters()

    def local_parameters(self) -> Iterator[Parameter]:
        """The parameters that localize, which take their own weight decay."""
        for level in self.children():
            yield from level.parameters()

    def forward(
        self,
        x: Features,
        edge_index: Adj | Contexts,
        *,
        return_penalty: bool = False,
    ) -> Any:
        r"""Runs the layer.

        Args:
            x (torch.Tensor): The node features.
            edge_index (torch.Tensor or SparseTensor or Contexts): The edges.
            return_penalty (bool, optional): Also return a :math:`(2, 2)`
                tensor whose sum is the localization regulariser: the mean
                squares of :math:`a - 1` and :math:`b` (columns) at the node
                and edge levels (rows), summed over the heads.
        """
        x = self.prepare(x)
        contexts = Contexts.of(edge_index, x.shape[0])
        weight = self._weight()
        node_penalty = edge_penalty = weight.new_zeros(2)
        if self.node_level is None:
            message = contexts.at_sources(project(x, weight))
        else:
            message, node_penalty = self.node_level(x, contexts, weight)
        message = self._finish(message, x, contexts)
        if self.edge_level is not None:
            message, edge_penalty = self.edge_level(x, contexts, message)
        out = self._aggregate(message, contexts).flatten(1)
        if return_penalty:
            return out, self.heads * torch.stack([node_penalty, edge_penalty])
        return out

    def prepare(self, x: Features) -> Features:
        """Checks ``x``, and keeps only its non-zeros where that pays."""
        if len(x.shape) != 2 or x.shape[1] != self.in_channels:
            raise ValueError(
                f'x has shape {list(x.shape)}; expected '
                f'[num_nodes, {self.in_channels}]'
            )
        if isinstance(x, SparseRows):
            return x
        is_wide_data = self.in_channels > MAX_SQUARE and not x.requires_grad
        if x.layout != torch.strided or (
            is_wide_data and 2 * x.count_nonzero() < x.numel()
        ):
            return SparseRows.of(x)
        return x

    def _drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.dropout if self.training else 0)

    def _add_parameters(self) -> None:
        raise NotImplementedError

    def _weight(self) -> Tensor:
        return self._drop(self.weight)

    def _finish(
        self, product: Tensor, x: Features, contexts: Contexts
    ) -> Tensor:
        """Turns ``W_v h_u`` into the message that the edge level sees."""
        return product + self.message_bias

    def _aggregate(self, message: Tensor, contexts: Contexts) -> Tensor:
        raise NotImplementedError

    def __repr__(self) -> str:
        heads = f', heads={self.heads}' if self.heads > 1 else ''
        sizes = f'{self.in_channels}, {self.out_channels}{heads}'
        return f'{type(self).__name__}({sizes})'


class LGCNConv(LocalizedConv):
    r"""The localized graph convolution,

    .. math::
        h'_v = \sum_{u \in C_v} \frac{m_{uv}}{\sqrt{|C_u| |C_v|}} + e'.

    Args:
        normalization (str, optional): :obj:`"sym"` as above, or :obj:`"rw"`
            for the plain mean. (default: :obj:`"sym"`)
        **kwargs: The arguments of :class:`LocalizedConv`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        normalization: Literal['sym', 'rw'] = 'sym',
        **kwargs: Any,
    ) -> None:
        if normalization not in ('sym', 'rw'):
            raise ValueError(
                f"normalization is {normalization!r}; expected 'sym' or 'rw'"
            )
        super().__init__(in_channels, out_channels, **kwargs)
        self.normalization = normalization

    def _add_parameters(self) -> None:
        self.bias = Parameter(torch.empty_like(self.message_bias))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        he_normal_(self.weight, self.in_channels)

    def _aggregate(self, message: Tensor, contexts: Contexts) -> Tensor:
        is_mean = self.normalization == 'rw'
        weight = contexts.mean_weight if is_mean else contexts.symmetric_weight
        return contexts.sum(self._drop(message), weight) + self.bias


class LGATConv(LocalizedConv):
    r"""The localized graph attention operator, which scores the localized
    messages,

    .. math::
        h'_v = \sum_{u \in C_v} \alpha_{uv} m_{uv} + e', \qquad
        \alpha_{uv} = \mathrm{softmax}_u \,
        \mathrm{LeakyReLU}(s \cdot m_{vv} + t \cdot m_{uv} + c).

    It takes the arguments of :class:`LocalizedConv`.
    """

    def _add_parameters(self) -> None:
        self.att = Parameter(torch.empty(2, self.heads, self.out_channels))
        self.att_bias = Parameter(torch.empty(2, self.heads))
        self.bias = Parameter(torch.empty_like(self.message_bias))

    def _weight(self) -> Tensor:
        return self.weight

    def _aggregate(self, message: Tensor, contexts: Contexts) -> Tensor:
        # Products with a 0/1 matrix of heads by columns are much faster than
        # sums and broadcasts along a short last axis.
        flat = message.flatten(1)
        blocks = torch.eye(self.heads, dtype=flat.dtype, device=flat.device)
        blocks = blocks.repeat_interleave(self.out_channels, 1)
        for_target, for_source = blocks * self.att.view(2, 1, -1)
        own = F.linear(contexts.at_loops(flat), for_target, self.att_bias[0])
        other = F.linear(flat, for_source, self.att_bias[1])
        alpha = contexts.softmax(leaky(contexts.at_targets(own) + other))
        weighted = (self._drop(alpha) @ blocks) * self._drop(flat)
        return contexts.sum(weighted) + self.bias.flatten()


class LGINConv(LocalizedConv):
    r"""The localized graph isomorphism operator, as its authors ran it: a
    one-layer perceptron on each message, whose bias the node level localizes
    too, and a mean that counts the target twice,

    .. math::
        m_{uv} = \mathrm{ELU}(W_v h_u + e_v) \odot a_{uv} + b_{uv}, \qquad
        h'_v = \frac{m_{vv} + \sum_{u \in C_v} m_{uv}}{|C_v| + 1}.

    It takes the arguments of :class:`LocalizedConv`.
    """

    def _add_parameters(self) -> None:
        shape = (self.in_channels, 2, self.heads, self.out_channels)
        is_local = self.node_level is not None
        self.bias_level = Parameter(torch.empty(shape)) if is_local else None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        he_normal_(self.weight, self.in_channels)
        if self.bias_level is not None:
            he_normal_(self.bias_level, self.in_channels)

    def local_parameters(self) -> Iterator[Parameter]:
        yield from super().local_parameters()
        if self.bias_level is not None:
            yield self.bias_level

    def _finish(
        self, product: Tensor, x: Features, contexts: Contexts
    ) -> Tensor:
        bias: Tensor = self.message_bias
        if self.bias_level is not None:
            code = contexts.mean(project(x, self.bias_level))
            scale, shift = leaky(code).unbind(1)
            bias = contexts.at_targets(bias * (1 + scale) + shift)
        return F.elu(product + bias)

    def _aggregate(self, message: Tensor, contexts: Contexts) -> Tensor:
        return contexts.sum(self._drop(message), contexts.self_twice_weight)


def _check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if size < 1:
            raise ValueError(f'{name} is {size}; expected at least 1')
