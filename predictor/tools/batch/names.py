"""The files in a job's folder."""

RESULTS_PATTERN, SKIPS_PATTERN = "part-*.parquet", "_skipped-*.jsonl"
RECORD, SKIPPED, LOCK, UNFINISHED, SUCCESS = "_job.json", "_skipped.jsonl", "_lock", "_UNFINISHED", "_SUCCESS"
OBSTACLE = "UNFINISHED.parquet"
"""Readers of Parquet pass over names that begin with an underscore. This one they try first, and fail."""
