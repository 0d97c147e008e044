"""The command line. It holds no logic: it calls the library."""
