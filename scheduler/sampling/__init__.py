"""Inference by drawing samples."""
