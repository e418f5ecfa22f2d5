"""Figures of LD, tagging and allele frequencies."""
