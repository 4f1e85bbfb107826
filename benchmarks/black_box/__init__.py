"""Black-box problems with known optima, and the oracle calls that it takes to reach them."""
