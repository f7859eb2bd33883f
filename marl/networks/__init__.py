"""Networks: encoders chosen by space, a torso and a head."""
