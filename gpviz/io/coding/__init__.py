"""Conversion of genotype calls, written as letters or numbers, to dosages."""
