"""A seeded simulation of the pure core under loss, repeats, reordering, crashes and races."""
