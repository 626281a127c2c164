"""What a capture's files hold, measured once, and the gates on those measurements."""
