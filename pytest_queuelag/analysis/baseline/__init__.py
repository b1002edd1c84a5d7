"""The figures that a baseline keeps, its file, and comparisons with it."""
