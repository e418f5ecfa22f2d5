"""A minimal Panel page with one slider and one plot: the baseline of the dashboard benchmark."""

import holoviews as hv
import numpy as np
import panel as pn

hv.extension("bokeh")
slider = pn.widgets.IntSlider(name="Seed", start=0, end=100)
points = hv.DynamicMap(pn.bind(lambda seed: hv.Points(np.random.default_rng(seed).normal(size=(374, 2))), slider))
pn.Column(slider, points).servable()
