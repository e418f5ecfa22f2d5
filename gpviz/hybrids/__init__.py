"""Prediction of single-cross hybrids from the genotypes of their parents."""
