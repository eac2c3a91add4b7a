import copy

import pytest
import torch
import torch.nn.functional as F
from torch_geometric import EdgeIndex
from torch_geometric.nn import GCNConv, Sequential
from torch_geometric.utils import to_torch_csr_tensor

from bestow_pyg.nn.localized import Contexts, LGATConv, LGCNConv, LGINConv

CONVS = [LGCNConv, LGATConv, LGINConv]
VARIANTS = {
    'both': {},
    'node': {'edge_level': False},
    'edge': {'node_level': False},
    'neither': {'node_level': False, 'edge_level': False},
    'film': {'film': True},
}
# Directed, with a repeated edge, a loop and the isolated node 5.
EDGES = torch.tensor(
    [[0, 1, 1, 2, 3, 3, 4, 0, 2], [1, 0, 2, 2, 1, 1, 1, 4, 0]]
)
NODES, WIDTH, OUT = 6, 11, 5


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def features():
    x = torch.randn(NODES, WIDTH) * (torch.rand(NODES, WIDTH) < 0.4)
    x[4] = 0
    return x


def make(conv_class, rank=3, **options):
    conv = conv_class(WIDTH, OUT, heads=2, rank=rank, **options)
    for parameter in conv.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return conv


def phi(x):
    return F.leaky_relu(x, 0.2)


def per_node(conv, x, used_only=False):
    """The paper's equations, with a weight matrix for each node and head."""
    context = [
        sorted({v, *EDGES[0, EDGES[1] == v].tolist()}) for v in range(NODES)
    ]
    node, edge = conv.node_level, conv.edge_level
    heads, penalty = [], torch.zeros(2, 2, device=x.device)
    for h in range(conv.heads):
        rows, node_factors, edge_factors = [], [], []
        own = slice(h * OUT, (h + 1) * OUT)
        for v, members in enumerate(context):
            c = x[members].mean(0)
            weight, bias = conv.weight[:, h].T, conv.message_bias[h]
            if node is not None:
                maps = [node.down[:, h, side].T for side in (0, 1)]
                if node.up is not None:
                    maps = [node.up[:, h, s] @ maps[s] for s in (0, 1)]
                a, b = (phi(matrix @ c) for matrix in maps)
                weight = weight * (1 + a) + b
                used = x[members].any(0) | (not used_only)
                node_factors.append(torch.stack([a, b], 1)[used])
                if isinstance(conv, LGINConv):
                    a, b = (phi(c @ conv.bias_level[:, s, h]) for s in (0, 1))
                    bias = bias * (1 + a) + b
            m = {}
            for u in members:
                m[u] = weight @ x[u] + bias
                if isinstance(conv, LGINConv):
                    m[u] = F.elu(m[u])
                if edge is not None:
                    ends, both = x[v], edge.target
                    if edge.source is not None:
                        ends = torch.cat([x[v], x[u]])
                        both = torch.cat([edge.target, edge.source])
                    a, b = (phi(ends @ both[:, s, own]) for s in (0, 1))
                    m[u] = m[u] * (1 + a) + b
                    edge_factors.append(torch.stack([a, b], 1))
            rows.append(aggregate(conv, h, v, m, context))
        heads.append(torch.stack(rows))
        for level, factors in enumerate([node_factors, edge_factors]):
            if factors:
                penalty[level] += torch.cat(factors).square().mean(0)
    return torch.cat(heads, 1), penalty


def aggregate(conv, h, v, m, context):
    if isinstance(conv, LGINConv):
        return (m[v] + sum(m.values())) / (len(m) + 1)
    if isinstance(conv, LGATConv):
        own = conv.att[0, h] @ m[v] + conv.att_bias[:, h].sum()
        scores = [phi(own + conv.att[1, h] @ m[u]) for u in m]
        weights = torch.stack(scores).softmax(0)
    elif conv.normalization == 'rw':
        weights = [1 / len(m)] * len(m)
    else:
        weights = [(len(m) * len(context[u])) ** -0.5 for u in m]
    return conv.bias[h] + sum(
        w * m[u] for w, u in zip(weights, m, strict=True)
    )


def assert_same_with_gradients(actual, expected, inputs):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    probes = [torch.randn_like(part) for part in expected]

    def gradients(parts):
        loss = sum((a * b).sum() for a, b in zip(parts, probes, strict=True))
        return torch.autograd.grad(loss, inputs)

    torch.testing.assert_close(
        gradients(actual), gradients(expected), rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize('conv_class', CONVS)
@pytest.mark.parametrize('variant', VARIANTS)
@pytest.mark.parametrize('sparse', [False, True])
@pytest.mark.parametrize('dtype', [torch.float32, torch.float64])
def test_matches_the_per_node_formula(
    conv_class, variant, sparse, dtype, device
):
    """float32 on the CPU takes the kernels, and the rest torch's operators."""
    conv = make(conv_class, **VARIANTS[variant]).to(device, dtype)
    x = features().to(device, dtype)
    given = x.to_sparse_coo() if sparse else x.requires_grad_()
    out, penalty = conv(given, EDGES.to(device), return_penalty=True)
    inputs = [*conv.parameters(), *([] if sparse else [x])]
    expected = per_node(conv, x, used_only=sparse)
    assert_same_with_gradients((out, penalty.float()), expected, inputs)


@pytest.mark.parametrize('sparse', [False, True])
def test_full_rank_and_mean(sparse):
    conv, x = make(LGCNConv, rank=None, normalization='rw'), features()
    assert conv.node_level.up is None
    given = x.to_sparse_coo() if sparse else x
    actual = conv(given, EDGES, return_penalty=True)
    assert_same_with_gradients(actual, per_node(conv, x), [*conv.parameters()])


def test_gradients_reach_sparse_values():
    conv, x = make(LGCNConv), features().requires_grad_()
    (actual,) = torch.autograd.grad(conv(x.to_sparse_coo(), EDGES).sum(), x)
    (expected,) = torch.autograd.grad(per_node(conv, x)[0].sum(), x)
    torch.testing.assert_close(actual.to_dense(), expected * (x != 0))


def test_without_localization_it_is_gcn():
    conv, peer = make(LGCNConv, **VARIANTS['neither']), GCNConv(WIDTH, 2 * OUT)
    conv.message_bias.data.zero_()
    peer.lin.weight.data = conv.weight.flatten(1).T
    peer.bias.data = conv.bias.flatten()
    x = features()
    torch.testing.assert_close(conv(x, EDGES), peer(x, EDGES.unique(dim=1)))


@pytest.mark.parametrize('conv_class', CONVS)
@pytest.mark.parametrize('sparse', [False, True])
def test_renumbering_changes_nothing(conv_class, sparse):
    conv, x, order = make(conv_class), features(), torch.randperm(NODES)
    edges = order.argsort()[EDGES][:, torch.randperm(EDGES.size(1))]
    moved = x[order].to_sparse_coo() if sparse else x[order]
    torch.testing.assert_close(conv(moved, edges), conv(x, EDGES)[order])


@pytest.mark.filterwarnings('ignore:Sparse')
def test_every_format_gives_the_same():
    conv, x = make(LGATConv), features()
    expected = conv(x, EDGES)
    adj_t = to_torch_csr_tensor(EDGES.unique(dim=1).flip(0), size=NODES)
    formats = [adj_t, adj_t.to_sparse_coo(), adj_t.to_sparse_csc()]
    formats += [EDGES.int(), EdgeIndex(EDGES), Contexts.of(EDGES, NODES)]
    for edges in formats:
        torch.testing.assert_close(conv(x, edges), expected)
    for given in (x.to_sparse_csr(), x.to_sparse_csc()):
        torch.testing.assert_close(conv(given, EDGES), expected)
    model = copy.deepcopy(Sequential('x, e', [(conv, 'x, e -> x')]))
    torch.testing.assert_close(model(x, EDGES), expected)


@pytest.mark.parametrize('conv_class', CONVS)
def test_no_edges_and_no_features(conv_class):
    conv, x = make(conv_class), torch.zeros(NODES, WIDTH)
    out, penalty = conv(x.to_sparse_coo(), EDGES[:, :0], return_penalty=True)
    torch.testing.assert_close(out, per_node(conv, x)[0][5].expand_as(out))
    assert not penalty.any()


@pytest.mark.parametrize('sparse', [False, True])
def test_makes_no_tensor_on_the_default_device(sparse):
    conv, x = make(LGATConv, dropout=0.5).double(), features().double()
    given = x.to_sparse_coo() if sparse else x
    with torch.device('meta'):
        conv(given, EDGES).sum().backward()
        out = conv.eval()(given, EDGES)
    torch.testing.assert_close(out, per_node(conv, x)[0])


def test_autocast_stays_close():
    conv, x = make(LGATConv), features()
    with torch.autocast('cpu'):
        out = conv(x, EDGES)
    torch.testing.assert_close(out.float(), conv(x, EDGES), atol=0.2, rtol=0.1)


def test_dropout_is_unbiased_and_only_in_training():
    conv = make(LGCNConv, dropout=0.3, **VARIANTS['neither'])
    x, contexts = features(), Contexts.of(EDGES, NODES)
    with torch.no_grad():
        draws = torch.stack([conv(x, contexts) for _ in range(500)])
    expected = per_node(conv, x)[0]
    assert draws.std(0).min() > 0
    assert ((draws.mean(0) - expected).abs() < draws.std(0) / 5).all()
    torch.testing.assert_close(conv.eval()(x, contexts), expected)


@pytest.mark.parametrize(
    'x, edges, message',
    [
        (torch.ones(NODES, 3), EDGES, r'expected \[num_nodes, 11\]'),
        (torch.ones(4, WIDTH), EDGES, 'node 4, but there are 4 nodes'),
        (torch.ones(NODES, WIDTH), -EDGES, 'node -4'),
        (torch.ones(NODES, WIDTH), EDGES.T, r'\[2, E\]'),
        (torch.ones(2, WIDTH), (2 * torch.eye(2)).to_sparse(), 'edge weights'),
        (torch.ones(9, WIDTH), Contexts.of(EDGES, NODES), 'have 6 nodes'),
    ],
)
def test_bad_input(x, edges, message):
    with pytest.raises(ValueError, match=message):
        make(LGCNConv)(x, edges)


@pytest.mark.parametrize(
    'option', [{'heads': 0}, {'dropout': 1}, {'normalization': 'max'}]
)
def test_bad_options(option):
    with pytest.raises(ValueError, match=f'{next(iter(option))} is'):
        LGCNConv(4, 2, **option)
