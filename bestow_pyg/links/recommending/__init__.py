"""What each source links to next: candidates, and their columns."""
