"""Export of figures as SVG, PDF and PNG. Matplotlib draws the Bokeh models that the screen shows, with no browser."""
