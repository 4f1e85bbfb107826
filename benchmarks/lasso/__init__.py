"""The problems and contenders of the Lasso-family suite."""
