"""The public functions: options in, results and reports out."""
