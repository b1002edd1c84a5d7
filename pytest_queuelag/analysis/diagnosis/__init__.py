"""Why a run went wrong, and what would mend it."""
