"""What every layer needs: errors, locations, sizes, progress and the task interface."""
