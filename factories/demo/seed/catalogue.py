"""What the shop sells, in pence."""

PRICES = {}
