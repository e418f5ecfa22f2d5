"""Conversion of results to HoloViews objects. No statistics are computed in this package."""
