"""The routes behind the cart's page. A URL holds only opaque ids and numbers."""
