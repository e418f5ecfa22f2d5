"""Association scans, heritability by tagging class, and genomic correlations."""
