"""How a user describes a load: phases, messages and the refusal policy. Nothing here imports locust."""
