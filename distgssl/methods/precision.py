"""When a solve may be less than exact."""

SINGLE_ALPHA = 0.9995
"""Up to this α, CG runs in single precision."""
CHEAP = 4_000_000
"""Up to so many edges times classes, a solve is too quick for stopping early to be worth any error."""
SETTLED_PI = 1e-4
"""The error in π that a solve which may settle starts from."""
