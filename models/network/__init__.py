"""Labelling a network from a few known nodes."""
