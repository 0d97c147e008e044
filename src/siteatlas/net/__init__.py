"""HTTP: the only package that opens sockets."""
