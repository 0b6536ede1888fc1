"""One file per optional layer, each with its `Config` and its `Layer`. See docs/extending.md."""
