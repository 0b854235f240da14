"""Ranks, seeds, jobs, checkpoints and whole-file writes."""
