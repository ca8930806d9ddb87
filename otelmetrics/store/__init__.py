"""ClickHouse, embedded or remote: the schema, and every query."""
