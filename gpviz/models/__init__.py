"""Genomic prediction models. Each fits batches of training sets, and is also a scikit-learn regressor."""
