"""What a camera's measurements show: freezes, its true rate, and the cause of each faulty frame."""
