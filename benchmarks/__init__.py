"""Speed and memory, beside the peers. Run them with `nox -s bench`, or `python -m benchmarks [SUITE ...]`."""
