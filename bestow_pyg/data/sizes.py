"""The size thresholds that tests and benchmarks may override."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace


@dataclass
class Sizes:
    """The thresholds. A cell is one number of a matrix.

    Attributes:
        large_cells: Past this a block is kept in half precision, and a graph
            whose predictions are that large gets only the strongest signals.
        propagated_cells: Of the fold copies that are propagated side by side.
        summed_cells: Of half-precision values that are widened at once.
        predicted_cells: Of the input rows that a model gets in one call.
        remembered_cells: Of a member's predictions that a second pass reuses.
        few_label_cells: Up to so many labels times outputs get 10 folds.
        many_labels: From here on the MLP stacker is wider, on a GPU.
        many_dated_labels: From here on, dated rows get quicker trees.
        max_host_seconds: On one core, of a preset's learner that cannot use
            the GPU that is there.
        max_batched_seconds: On one core, of a network whose copies train as
            one batch.
        probes: Start vectors with which kriging measures its walks.
        kernel_cells: Of the walks that kriging takes at once.
        embedding_cells: Of a spectral embedding widened for many targets.
        local_edges: Around each row that a ``Predictor`` answers.
        explained_edges: Around a row that is explained, in each of its copies.
        long_rows: From so many rows on, a table's arrays are shared and not
            copied, and its events are read in parts.
        text_block_bytes: Of a text file, read at once if it has more.
        events_a_checkpoint: Of one node's history, between two saved states.
        sent_events: From here on, a history is worth sending to a cluster.
        events_to_average: From so many, a series' parent keeps their means.

    Each ``max_`` or ``min_`` bounds where a preset uses what it names.
    """

    large_cells: int = 2**25
    propagated_cells: int = 2**25
    summed_cells: int = 2**19
    predicted_cells: int = 2**22
    remembered_cells: int = 2**22
    few_label_cells: int = 300
    many_labels: int = 10_000
    many_dated_labels: int = 30_000
    probes: int = 4096
    kernel_cells: int = 2**21
    embedding_cells: int = 2**23
    local_edges: int = 4000
    explained_edges: int = 1200
    long_rows: int = 2**19
    text_block_bytes: int = 2**24
    events_a_checkpoint: int = 32
    sent_events: int = 2**20
    events_to_average: int = 1000
    max_tree_targets: int = 16
    max_attended_targets: int = 8
    max_dated_forest_cells: int = 10_000
    max_bagged_cells: int = 200_000
    max_exact_bag_labels: int = 1500
    max_tree_cells: int = 1_000_000
    max_host_seconds: int = 120
    max_batched_seconds: int = 60
    max_smoothed_nodes: int = 200_000
    max_term_nodes: int = 50_000
    max_self_trained_labels: int = 3000
    max_term_labels: int = 1000
    max_affinity_entries: int = 10_000_000
    min_learned_affinity_labels: int = 5000
    min_attended_labels: int = 500
    max_attended_labels: int = 200_000
    min_linked_labels: int = 100
    min_screened_labels: int = 200
    max_screened_nodes: int = 500_000
    max_reduced_labels: int = 30_000
    max_side_by_side_labels: int = 50_000
    min_stacked_network_labels: int = 300
    min_muon_labels: int = 4000
    min_deep_labels: int = 500
    max_deep_nodes: int = 100_000
    max_deep_outputs: int = 64
    max_deep_entries: int = 3_000_000
    max_kriged_labels: int = 2500
    max_kriged_nodes: int = 20_000
    max_kriged_entries: int = 500_000


SIZES = Sizes()


def is_long(num_rows: int) -> bool:
    return num_rows >= SIZES.long_rows


def cells_at_once(on_gpu: bool) -> int:
    """The input cells of one call to a model. A GPU gets larger calls."""
    return SIZES.predicted_cells * (8 if on_gpu else 1)


@contextmanager
def override_sizes(**thresholds: int) -> Iterator[None]:
    """Lets tests and benchmarks run a large graph's code on a small one.

    The change holds for every thread of the process.
    """
    before = asdict(SIZES)
    vars(SIZES).update(asdict(replace(SIZES, **thresholds)))
    try:
        yield
    finally:
        vars(SIZES).update(before)
