"""Bounds on a single arm's variance."""

from dagbai.inference.variance_bounds import RangeBound, SplitEstimate
from dagbai.simulate.printed_bounds import compute_printed_theorem_width


def test_the_first_order_term_is_needed():
    """With μ known and ê = e + h, the variance is σ² (e/ê² + (1-e)/(1-ê)²), at any sample size."""
    e, h, noise_variance = 0.25, 1e-5, 0.25

    def compute_variance(fitted):
        return noise_variance * (e / fitted**2 + (1 - e) / (1 - fitted) ** 2)

    class KnownErrorBound(RangeBound):
        def compute_nuisance_error(self, split, alpha):
            return h

    split = SplitEstimate(
        variance=compute_variance(e + h), training_count=1, scoring_count=10**20, contrast=(-1, 1)
    )
    bound = KnownErrorBound(width=1, min_propensity=0.2)
    bias = abs(compute_variance(e + h) - compute_variance(e))
    assert compute_printed_theorem_width(bound, split, 1, 0.05) < bias < bound(split, 1, 0.05)
