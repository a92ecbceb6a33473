"""Contact mechanics: from a Lagrangian and a list of contacts to an ordinary Model. See docs/contacts.md."""
