"""Figures of population structure and relatedness."""
