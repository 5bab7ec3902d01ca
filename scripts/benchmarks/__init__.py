"""The suites of scripts/bench.py, each a module with `run_suite(config)`, their utilities, and the peers' drivers."""
