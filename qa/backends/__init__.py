"""Device back ends. Each is imported only when a tensor or a run uses its device."""
