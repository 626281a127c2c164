"""What the front end asks for, one module for each screen. Each parses a request, calls an operation and answers."""
