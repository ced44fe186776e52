"""Exact inference: elimination orders, variable elimination and junction trees."""
