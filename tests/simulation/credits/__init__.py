"""A greedy customer and an honest one, against the two promises about credits."""
