"""From a user's data to one checked problem."""
