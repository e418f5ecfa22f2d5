"""Training-set design: selection of the lines to phenotype."""
