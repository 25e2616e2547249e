"""What lowering makes of values whose rank, length or presence only a run tells. The graph sees plain tensors.

varying, packing, values: such values, and the tensors that hold them.
forms: the tensors in which any of several values can leave a branch or go round a loop.
branching, looping: If and Loop for values of any kind.
"""
