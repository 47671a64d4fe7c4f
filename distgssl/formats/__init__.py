"""Users' files and objects, to and from arrays."""
