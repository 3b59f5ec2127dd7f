"""Comparators that use gradients: six methods over one training loop."""
