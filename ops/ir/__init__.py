"""The graph: its types and sizes, the schema of its ops, and what builds it."""
