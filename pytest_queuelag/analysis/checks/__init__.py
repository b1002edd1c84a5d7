"""The checks, and the gate that holds each to the evidence that it needs."""
