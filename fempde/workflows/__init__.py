"""What users call: solve, simulate, fit, information and the studies."""
