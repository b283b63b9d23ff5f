import unittest

from delivery import delivery


class Delivery(unittest.TestCase):
    def test_a_small_order_pays(self):
        assert delivery(500) == 395
