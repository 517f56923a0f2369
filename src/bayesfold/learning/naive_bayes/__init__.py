"""Naive Bayes: the model, its fit, and what it keeps of each kind of column."""
