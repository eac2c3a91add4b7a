"""Each way of using the library, timed beside the fastest other library."""
