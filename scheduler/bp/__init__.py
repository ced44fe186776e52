"""Loopy belief propagation: shards, their schedules and the driver."""
