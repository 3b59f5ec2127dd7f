"""Prompts: what they are, how they are edited and how they are scored."""
