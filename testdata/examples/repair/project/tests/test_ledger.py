import unittest

import ledger


class LedgerTest(unittest.TestCase):
    def test_an_even_split(self):
        self.assertEqual(ledger.split(90, 3), [30, 30, 30])

    def test_cents_are_padded(self):
        self.assertEqual(ledger.show(1205), "12.05")

    def test_entries_add_up(self):
        self.assertEqual(ledger.balances([("a", 1), ("a", 2)]), [("a", 3)])
