"""Static graphs: capturing programs, running, rewriting and saving them."""
