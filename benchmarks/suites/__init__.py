"""One module a topic. Each defines `SUITE`, and is found by being here."""
