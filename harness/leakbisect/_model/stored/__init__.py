"""The format of evidence, and its one reader and writer.

These types are the format: their field names are the keys in the files. Each converts itself from and to the type
that the code works with, so renaming a field there changes no file. Fields may be added here, with defaults; any
other change needs a new FORMAT and a migration.
"""

FORMAT = 1
