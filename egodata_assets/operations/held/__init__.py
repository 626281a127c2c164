"""What keeps captures out of releases, grouped by cause, and the next steps that a person can take."""
