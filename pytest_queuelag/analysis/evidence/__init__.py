"""What a recording shows of a queue, and the flaws that keep a check from passing."""
