"""The quadratic model of a loss, and ways to minimise it together with the penalty."""
