"""Time series: hidden Markov models and linear dynamical systems."""
