"""The part of the generator that runs under locust. Importing its modules may let locust patch the process."""
