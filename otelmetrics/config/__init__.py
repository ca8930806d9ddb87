"""Settings, each declared once with its description. One file holds one section."""
