"""t-SNE pictures of what GCN and LGCN learn."""

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from torch import Tensor

from benchmarks.lgnn.protocol import load, plan, train
from benchmarks.lgnn.studies import Scope
from bestow_pyg.nn.localized import Contexts, LocalizedGNN


def pictures(scope: Scope) -> None:
    for graph in scope.graphs:
        data = load(graph)
        base, local = (
            train(plan(graph, 'GCN', variant, 0, **scope.schedule))[0]
            for variant in ('base', 'local')
        )
        contexts = Contexts.of(data.edge_index, data.num_nodes)
        test = data.test_mask
        with torch.no_grad():
            shifts = _weight_changes(local, data.x, contexts)[test]
            share = shifts.norm(dim=1).mean() / local.second.weight.norm()
            panels = {
                'GCN: outputs': base(data.x, contexts)[test],
                'LGCN: outputs': local(data.x, contexts)[test],
                f'LGCN: local weights, {share:.2%} from the global one (★)': (
                    F.pad(shifts / shifts.std(), (0, 0, 0, 1))
                ),
            }
        scope.out.mkdir(parents=True, exist_ok=True)
        figure = _draw(panels, data.y[test])
        figure.savefig(scope.out / f'tsne-{graph}.png', dpi=80)


def _weight_changes(
    model: LocalizedGNN, x: Tensor, contexts: Contexts
) -> Tensor:
    """``W_v - W`` in the last layer, one row a node."""
    hidden = F.elu(model.first(x, contexts))
    factors = model.second.node_level.factors(hidden, contexts)
    scale, shift = factors[:, 0].unsqueeze(-1).unbind(1)
    return (model.second.weight[:, 0] * scale + shift).flatten(1)


def _draw(panels: dict[str, Tensor], y: Tensor) -> Figure:
    figure = Figure(figsize=(13, 4.4), layout='constrained')
    tsne = TSNE(
        perplexity=min(30, len(y) // 3),
        max_iter=600,
        random_state=0,
    )
    for axes, title in zip(figure.subplots(1, 3), panels, strict=True):
        points = tsne.fit_transform(panels[title].numpy())
        axes.scatter(*points[: len(y)].T, c=y, s=9, cmap='tab10', vmax=9)
        axes.scatter(*points[len(y) :].T, c='black', s=250, marker='*')
        axes.set(title=title, xticks=[], yticks=[])
    return figure
