"""Thin commands over the workflows.

A command imports NumPy and dolfinx inside its body, and dolfinx only after the problem file has
been checked, so that help and refusals come at once.
"""
