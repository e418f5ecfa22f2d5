"""Quality filters, dosages from read counts, field-trial analysis and the alignment of a second batch."""
