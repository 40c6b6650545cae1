"""How fast the product is, as ratios to baselines that run beside it: `python -m benchmarks.speed`."""
