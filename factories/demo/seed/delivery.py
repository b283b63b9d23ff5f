def delivery(pence):
    """What it costs to deliver an order, in pence."""
    return 395
