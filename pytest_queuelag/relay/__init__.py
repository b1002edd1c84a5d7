"""A TCP relay between a program and a server, which can delay and cut connections and reads what it forwards."""
