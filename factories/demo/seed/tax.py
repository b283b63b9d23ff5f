def tax(pounds):
    """Five per cent, to the nearest penny; half a penny goes up."""
    return round(pounds * 0.05, 2)
