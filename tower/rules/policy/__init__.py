"""The operator's own rules for the gate: those that deny, and those that would have saved a prompt."""
