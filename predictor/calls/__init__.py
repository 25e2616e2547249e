"""What a session's calls stand on: the plans that all share, its own state, and threads for those that do not block."""
