"""Our speed beside other tools, on the same inputs. `make bench` runs it."""
