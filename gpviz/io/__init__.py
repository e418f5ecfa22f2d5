"""Readers that convert files to a `Dataset`, and writers for tables."""
