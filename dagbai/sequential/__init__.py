"""A pilot in progress: the loop between a bandit and a data source."""
