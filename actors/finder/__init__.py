"""External finders: programs that speak PET's protocol, each run as a manager."""
