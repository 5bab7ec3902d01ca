"""Light transport, and the kernels that schedule it."""
