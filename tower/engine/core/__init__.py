"""What every part of the engine shares: the context, clocks, live runs and the Ground Stop."""
