"""The user's data, read once: columns, observations, sequences and tables."""
