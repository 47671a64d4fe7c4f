"""The papers, one idea to a file, as code that a rank runs over its partitions."""
