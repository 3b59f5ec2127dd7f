"""Labelled data: readers and splits."""
