"""Distributions. Read `core` first: it holds `Dist`, and the rest builds or asks one."""
