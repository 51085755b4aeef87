"""The store's format. Version N is what the first N entries make: append, and never change one."""

MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE runs (
            id TEXT PRIMARY KEY,
            tree TEXT NOT NULL,
            graph TEXT NOT NULL,
            created REAL NOT NULL,
            owner TEXT,
            body TEXT NOT NULL
        )""",
        "CREATE INDEX runs_by_tree ON runs (tree)",
        """CREATE TABLE snapshots (
            id INTEGER PRIMARY KEY,
            tree TEXT NOT NULL,
            body BLOB NOT NULL
        )""",
        "CREATE INDEX snapshots_by_tree ON snapshots (tree)",
        """CREATE TABLE timeline (
            run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
            position INTEGER NOT NULL,
            snapshot INTEGER NOT NULL,
            PRIMARY KEY (run, position)
        ) WITHOUT ROWID""",
        """CREATE TABLE records (
            run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
            kind TEXT NOT NULL,
            position INTEGER NOT NULL,
            body TEXT NOT NULL,
            PRIMARY KEY (run, kind, position)
        )""",
        """CREATE TABLE nodes (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            tree TEXT NOT NULL,
            ref TEXT NOT NULL,
            kind TEXT NOT NULL,
            text TEXT NOT NULL,
            type TEXT NOT NULL,
            blob BLOB,
            flaw TEXT,
            UNIQUE (tree, ref)
        )""",
    ],
]
