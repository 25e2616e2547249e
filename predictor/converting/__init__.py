"""Between what a caller passes or gets, and the tensors that a graph takes and gives."""
