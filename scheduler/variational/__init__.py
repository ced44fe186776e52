"""Approximations and bounds from optimisation, for models too wide to solve exactly."""
