"""Where broker nodes run: in Docker containers, or as local processes."""
