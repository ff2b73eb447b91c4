"""One module per command, each with a function of its own name. They import the rest late, for --help."""
