"""What the links alone give, on any layout of them: searches, sorting, cuts and synthetic crawls."""
