"""What belongs to the whole process: locks, signals, BLAS and the weight file."""
