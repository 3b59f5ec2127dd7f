"""Task suites and speed benchmarks."""
