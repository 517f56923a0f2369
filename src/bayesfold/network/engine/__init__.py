"""Exact inference by variable elimination, on numbered variables in flat arrays.

`plan` decides what to multiply and in what order, `contract` does the arithmetic, and `solve`
runs the two. The first two are kernels: plain Python that Numba can also compile. `gates` turns a
noisy-OR into tables, and `draw` turns a run into draws from the posterior.
"""
