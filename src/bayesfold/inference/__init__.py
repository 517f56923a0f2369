"""A model, put to every hypothesis of a belief at once."""
