import unittest

from catalogue import PRICES


class Catalogue(unittest.TestCase):
    def test_something_is_on_sale(self):
        assert PRICES

    def test_nothing_is_free(self):
        assert min(PRICES.values()) > 0
