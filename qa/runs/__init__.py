"""A run's life around training: its files, its lock and its delivery. Nothing here can change a result."""
