"""What belongs to the whole process: locks, signals, BLAS, pages of memory and the weight file."""
