"""Figures of marker effects, crosses and mating plans."""
