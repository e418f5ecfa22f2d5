"""Figures of trait architecture."""
