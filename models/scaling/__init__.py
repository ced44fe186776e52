"""Scaling experiments, and a cost model that projects them to larger clusters."""
