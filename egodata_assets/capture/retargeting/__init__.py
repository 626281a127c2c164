"""What a take's motion is to a robot: retargeted from a hand or a handheld gripper, converted, and tested."""
