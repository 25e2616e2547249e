"""The passes. `levels` says in which order they run."""
