"""The verdicts of dedupe on a cluster, and the job that writes them out with no index.

A verdict depends only on the rows that come near the row, and on theirs in turn. So the rows are
sorted into groups between which no pair is near, and each group is given to the `Judge` that a
local run uses. `deciding.py` has the stages.
"""
