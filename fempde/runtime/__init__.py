"""Ranks, seeds, jobs, checkpoints, the fingerprint of inputs, and whole-file writes."""
