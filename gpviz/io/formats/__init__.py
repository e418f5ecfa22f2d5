"""One module per file format. A genotype format has `read(...) -> Calls` and an entry in `gpviz.io.genotypes`."""
