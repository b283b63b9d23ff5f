"""Process trees: the shim, signals, output files and the sandbox."""
