"""Races between subgrad and its peers. `python -m benchmarks --help` says how to run them."""
