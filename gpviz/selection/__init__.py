"""Genomic predictions for candidates, the selection index and the shortlist."""
