"""The framework of passes: views of a graph, patterns and rules."""
