"""Population structure and relatedness: kinship, IBS, IBD, PCA, groups, ancestry and diversity."""
