"""Convex functions as they are written on paper: a variable, atoms, rules and constraints."""
