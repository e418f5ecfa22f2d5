"""Figures of the lessons. Their axis limits are fixed, so that views under different settings are comparable."""
