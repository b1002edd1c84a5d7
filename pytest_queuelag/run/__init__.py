"""Joins load, consumers and sampler into one run."""
