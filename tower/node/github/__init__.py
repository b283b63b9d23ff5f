"""Pull requests on GitHub, through `gh`."""
