"""What was accepted, what it cost, and what to collect next. Reports read the catalog, and open no original."""
