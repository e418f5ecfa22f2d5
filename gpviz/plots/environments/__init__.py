"""Figures of GxE and of the allocation of lines to environments."""
