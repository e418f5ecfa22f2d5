"""Figures of training sets."""
