"""Figures of predictions and shortlists."""
