"""Sources of blocks and of their labels.

`corpus` collects blocks. `campaign` times each on its own, on this machine or on a `board`, and `simulation`
models Arm cores. `in_context` labels the blocks of a running program, by `sampling`, a `probe`, a `stamped`
trace or a simulator.
"""
