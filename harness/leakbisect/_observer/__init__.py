"""The process that records, judges and explains the checks of another, which `_here` started it for."""
