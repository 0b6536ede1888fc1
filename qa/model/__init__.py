"""The reader, its slots, and in layers/ one file per optional layer."""
