"""What a takeover needs of the machine on which the operator works."""
