"""The search for the highest rate that the consumers sustain."""
