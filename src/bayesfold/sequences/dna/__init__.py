"""DNA: reading it, and finding its surprising words."""
