"""What the workflows return, and how each result is shown and stored."""
