"""What users send and get: the wire types, their checked forms, and the rule for time."""
