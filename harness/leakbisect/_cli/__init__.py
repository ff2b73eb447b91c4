"""The command line: it parses, calls one function of `_commands`, and prints."""
