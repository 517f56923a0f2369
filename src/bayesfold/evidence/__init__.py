"""Likelihoods: the value that users multiply, and the kinds of factor inside it."""
