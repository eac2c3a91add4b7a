"""Links in time: telling the next link from others, by earlier edges alone."""
