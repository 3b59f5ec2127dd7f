"""Methods to compare a search with."""
