"""Factors that never build their table."""
