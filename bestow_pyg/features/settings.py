"""The constants that shape a stack's input columns."""

from dataclasses import dataclass

from bestow_pyg.utils.storable import storable


@storable('feature_settings')
@dataclass(frozen=True)
class FeatureSettings:
    """Saved with each model, so that a new default changes no old prediction.

    Attributes:
        signal_steps: The lengths of the walks that gather labels and errors.
        affinity_steps: The same, on the graph weighted by similarity.
        known_share_steps: The same, for the share of nodes that are labelled.
        mass_floor: Shrinks a mean of few labels towards 0. It is a fraction
            of the share of nodes that are labelled.
        max_signal_width: More classes than this are projected onto so many.
        smoothing_steps: The propagation steps that smooth a blend.
        correcting_steps: The steps of each half of Correct and Smooth.
        correcting_lam: How far Correct and Smooth propagates errors.
        narrow_width: Blocks up to this wide get the neighbours' extremes, and
            count in the similarity of two nodes.
        leading_components: How many components of an SVD are averaged over
            the neighbours.
        max_level_shares: Columns for the neighbours' shares of categories.
        damping: The damping factor of PageRank.
        embedding_width: Eigenvectors in the spectral embedding.
        max_summarised_targets: Up to so many targets each get the extremes
            and the spread of their neighbours' labels and errors.
        has_hubs: Whether hidden nodes each link many labelled rows. Then only
            errors pass through them, since any other summary of
            a hub would serve as its id, and change when more rows come.
        stacked_width: If set, the layers above the first get only so many
            leading columns of each wide vector of features.
        discounts_hubs: Whether many classes get the neighbours' labels and
            errors once more, each weighted by the inverse of its degree.
    """

    signal_steps: tuple[int, ...] = (1, 2, 4, 8)
    affinity_steps: tuple[int, ...] = (1, 2, 4)
    known_share_steps: tuple[int, ...] = (1, 2)
    mass_floor: float = 0.04
    max_signal_width: int = 64
    smoothing_steps: int = 10
    correcting_steps: int = 10
    correcting_lam: float = 0.8
    narrow_width: int = 32
    leading_components: int = 64
    max_level_shares: int = 64
    damping: float = 0.85
    embedding_width: int = 16
    max_summarised_targets: int = 8
    has_hubs: bool = False
    stacked_width: int | None = None
    discounts_hubs: bool = False
