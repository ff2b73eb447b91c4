"""`audit`: an environment against the windows that were measured. Offline, and quick to import."""
