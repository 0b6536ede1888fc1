"""`qa compare`: paired differences between prediction files, or between revisions of a project."""
