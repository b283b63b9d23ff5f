"""What is checked beyond single values: keys against each other, the routes, this machine and the project."""
