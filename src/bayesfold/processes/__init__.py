"""Exact algorithms on a `Dist`: sums, extremes, and repeated steps."""
