"""One file per metric. The name of the file is its name in `claims`, `select_by` and runs.csv."""
