"""The exception that this package raises."""


class GraphError(Exception):
    """An error that the user can correct. The message is one line with the remedy."""
