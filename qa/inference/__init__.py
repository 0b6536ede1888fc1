"""Using trained models: answering questions, and exporting a run as a directory that works anywhere."""
