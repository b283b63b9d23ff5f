import unittest

from tax import tax


class Tax(unittest.TestCase):
    def test_half_a_penny_goes_up(self):
        for pounds, due in ((0.7, 0.04), (2.5, 0.13), (2.9, 0.15)):
            assert tax(pounds) == due, f"tax({pounds}) is {tax(pounds)}, not {due}"

    def test_less_goes_down(self):
        assert tax(0.25) == 0.01, f"tax(0.25) is {tax(0.25)}, not 0.01"
