"""The start-up cache: a model's weights, its net and its plans, kept so that the next process only maps and runs them.

Nothing in it is a stored format. A key covers recaffe's own sources, so no other version reads it.
"""
