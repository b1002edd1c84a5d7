"""What a user describes of a load: phases, messages and refusals. Nothing here imports locust."""
