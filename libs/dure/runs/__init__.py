"""A run as its journal makes it: state, transitions and views. Nothing here does I/O."""
