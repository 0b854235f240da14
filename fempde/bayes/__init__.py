"""Priors, the Laplace approximation and the sampler, for any likelihood on arrays."""
