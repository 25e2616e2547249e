"""Run a graph, planning each stage when a call first needs it. The runtime only plays what has been planned."""
