"""Compiled message rules, one for each kind of factor."""
