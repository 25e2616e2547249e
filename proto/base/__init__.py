"""What every room needs: errors, limits, wording, the cache folder and whole-file writes."""
