"""Measurements of `minimize`, beside other libraries. docs/results.md has the figures."""
