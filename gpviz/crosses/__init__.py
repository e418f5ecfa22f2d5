"""Marker effects, the predicted mean and variance of crosses, and mating plans."""
