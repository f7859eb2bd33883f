"""Acting: trained, random and scripted policies, the seat-to-policy mapping, and the policy file."""
