"""Questions about the files that runs read and write. `interface` is the part that the engine uses."""
