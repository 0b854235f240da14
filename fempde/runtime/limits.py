"""Limits that the problem file and the API share."""

MOST_CHAINS = 4096  # one for each rank of a large job
MOST_ESS = 10_000_000
MOST_PLACED = 200  # sensors; more leave little to choose among the candidates
