"""Readers for tables with one or more rows per line: phenotypes and groups."""
