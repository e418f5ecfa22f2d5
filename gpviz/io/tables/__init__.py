"""Readers that present delimited text, workbooks and DataFrames as cells of text, and parsers for those cells."""
