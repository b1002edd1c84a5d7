"""Why a run went wrong, and what would fix it."""
