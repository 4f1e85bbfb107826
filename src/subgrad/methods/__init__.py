"""One file a method: a generator of states, which the one driver stops and reports on."""
