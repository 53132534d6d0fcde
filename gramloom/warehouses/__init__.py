"""Loading vectors into warehouses, so that readers see the old table or the new, never a part."""
