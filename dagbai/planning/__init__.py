"""Sample sizes, baselines and break-even prices, from a source of variances."""
