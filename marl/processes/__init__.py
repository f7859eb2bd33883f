"""Worker processes, Ray, signals, and the machine's cores and memory."""
