"""The REML algorithms behind `gpviz.mixed.fit.fit_reml`."""
