"""Gives every method the same examples, seeds and budget, and tests what each returns."""
