"""Missing links: telling links from non-links in a graph without time."""
