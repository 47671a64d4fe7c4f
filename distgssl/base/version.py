"""The package's version, which every worker must share with the client."""

__version__ = "0.2.0"
