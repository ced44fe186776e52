"""Belief propagation on Gaussian graphs."""
