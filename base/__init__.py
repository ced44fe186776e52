"""Errors, budgets, progress and the execution protocols that every other folder uses."""
