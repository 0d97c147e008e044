"""A module for each command, which defines `command`. `--help` imports all, so they import the library lazily."""
