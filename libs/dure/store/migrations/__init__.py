"""The revisions of the tables, for Alembic. `dure.store.migrate` runs them."""
