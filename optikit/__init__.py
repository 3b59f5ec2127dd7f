"""Gradient-free optimization under one hard budget."""
