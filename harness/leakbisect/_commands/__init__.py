"""One module per question. Each is a plain function that returns findings and prints nothing."""
