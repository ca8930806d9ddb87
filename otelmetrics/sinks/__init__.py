"""Where rows and alerts go, and how they get there despite outages."""
