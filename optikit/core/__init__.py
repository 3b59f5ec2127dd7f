"""The search machinery. It knows nothing of text or torch."""
