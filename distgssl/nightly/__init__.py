"""The unattended job: update, classify, check, publish."""
