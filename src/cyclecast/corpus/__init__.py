"""Code to measure: blocks and loops of programs, exercises of forms, and kernels."""
