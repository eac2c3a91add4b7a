"""Labels on edges, as rows of a node type of their own."""
