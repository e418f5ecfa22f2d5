"""Analyses of several environments: genotype x environment interaction (GxE), and the allocation of plots."""
