"""The statistical model: problems, priors, unknowns, instruments, runs and their posterior."""
