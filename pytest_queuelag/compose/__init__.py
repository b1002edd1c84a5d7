"""Brings up the user's own Compose file, apart from any stack that runs from it already."""
