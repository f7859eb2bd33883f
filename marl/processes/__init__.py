"""Worker processes, signals, and the machine's cores and memory."""
