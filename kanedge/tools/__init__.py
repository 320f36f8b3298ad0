"""Benchmarks, the demo and the device check."""
