"""Imputation of missing calls, and phasing."""
