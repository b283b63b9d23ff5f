import sqlite3
from contextlib import closing

from tower.store.database import Database


def test_one_durable_write_follows_any_number_of_quick_commits(tmp_path):
    log, statements = tmp_path / "db-wal", []
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA user_version = 2; CREATE TABLE t (a)")
        database = Database(connection, "db")
        for _ in range(3):
            with database.transaction(durable=False):
                database.execute("INSERT INTO t VALUES (1)")
        size = log.stat().st_size
        connection.set_trace_callback(statements.append)
        database.sync()
        database.sync()
        assert (statements[0], statements.count("COMMIT")) == ("PRAGMA synchronous = FULL", 1)
        assert log.stat().st_size > size
        assert database.execute("PRAGMA user_version") == [(2,)]
