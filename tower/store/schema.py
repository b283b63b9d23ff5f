"""The store's format. Step n takes a store from version n to n + 1; a released step is never edited."""

STEPS = (
    """
    CREATE TABLE settings (id TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, kind TEXT NOT NULL, facts TEXT
    );
    CREATE INDEX events_by_time ON events (at);

    CREATE TABLE itineraries (
        id TEXT PRIMARY KEY, entry TEXT NOT NULL, rails TEXT NOT NULL, started_at REAL NOT NULL,
        pipeline TEXT, title TEXT, flags TEXT, attended INT,
        parent TEXT, source TEXT, generation INT, state TEXT NOT NULL,
        ended_at REAL, runs INT, metered INT, unmetered INT, estimates INT, spent_usd REAL, tokens INT,
        past_reserve_usd REAL, visited TEXT, handed_on INT, waves TEXT, fired TEXT, faults TEXT, aborted INT,
        repository TEXT, set_up INT, branch TEXT, base TEXT, deferrals INT
    );
    CREATE INDEX itineraries_by_end ON itineraries (ended_at);
    CREATE INDEX itineraries_by_parent ON itineraries (parent) WHERE parent IS NOT NULL;

    CREATE TABLE flights (
        id TEXT PRIMARY KEY, itinerary TEXT NOT NULL, sender TEXT NOT NULL, "to" TEXT NOT NULL,
        hops INT NOT NULL, sent_at REAL NOT NULL, state TEXT NOT NULL,
        sender_run TEXT, routed INT, taint TEXT NOT NULL,
        ancestry TEXT, "join" TEXT, wave INT, parts TEXT, attempt INT, repeats TEXT, due_at REAL
    );
    CREATE INDEX flights_by_state ON flights (state);
    CREATE INDEX flights_by_itinerary ON flights (itinerary);
    CREATE INDEX flights_by_sender ON flights (sender_run) WHERE sender_run IS NOT NULL;
    CREATE TABLE bodies (id TEXT PRIMARY KEY REFERENCES flights ON DELETE CASCADE, body TEXT NOT NULL);

    CREATE TABLE runs (
        id TEXT PRIMARY KEY, agent TEXT NOT NULL, itinerary TEXT NOT NULL, flight TEXT NOT NULL,
        hops_remaining INT NOT NULL, started_at REAL NOT NULL, work_dir TEXT, project TEXT, runner TEXT,
        pipeline TEXT, cli TEXT, model TEXT, sandboxed INT, senders TEXT, attempt INT, ancestry TEXT,
        taint TEXT NOT NULL, state TEXT NOT NULL, ending TEXT, outcome TEXT, ended_at REAL, pid INT,
        exit_code INT, outage INT, cost_usd REAL, estimated INT, tokens INT, report TEXT, denied TEXT,
        hook_heard INT, shell_since REAL, raised_shell_since REAL, airtime REAL
    );
    CREATE INDEX runs_by_end ON runs (ended_at);
    CREATE INDEX runs_by_itinerary ON runs (itinerary);

    CREATE TABLE refusals (
        id TEXT PRIMARY KEY, ended_at REAL NOT NULL, code TEXT NOT NULL, sender TEXT, "to" TEXT, message TEXT,
        itinerary TEXT
    );
    CREATE INDEX refusals_by_end ON refusals (ended_at);

    CREATE TABLE spending (minute INTEGER PRIMARY KEY, usd REAL NOT NULL);
    CREATE TABLE files (
        id TEXT PRIMARY KEY, taint TEXT NOT NULL, agent TEXT, run TEXT, itinerary TEXT, at REAL, digest TEXT
    );
    CREATE TABLE notes (id TEXT PRIMARY KEY, text TEXT NOT NULL, taint TEXT NOT NULL);
    CREATE TABLE operations (
        id TEXT PRIMARY KEY, request TEXT NOT NULL, answer TEXT NOT NULL, at REAL NOT NULL
    );
    CREATE INDEX operations_by_time ON operations (at);

    CREATE TABLE scents (
        project TEXT, run TEXT, kind TEXT, target TEXT, intensity REAL NOT NULL, at REAL NOT NULL, agent TEXT,
        label TEXT NOT NULL, PRIMARY KEY (project, run, kind, target)
    ) WITHOUT ROWID;
    CREATE TABLE friction (
        id INTEGER PRIMARY KEY, at REAL NOT NULL, signal TEXT NOT NULL, agent TEXT, root TEXT
    );
    CREATE INDEX friction_by_time ON friction (at);

    CREATE TABLE services (
        id TEXT PRIMARY KEY, template TEXT NOT NULL, name TEXT NOT NULL, subject TEXT, registrar TEXT,
        state TEXT NOT NULL, running INT, starts INT, port INT, history TEXT, UNIQUE (template, name)
    );
    """,
    """
    CREATE TABLE denials (
        id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE, count INT NOT NULL, calls TEXT NOT NULL
    );
    -- Format 1 kept them in `settings`. For a run with no row there, its distinct denials are all that is known.
    INSERT INTO denials
    SELECT runs.id, coalesce(json_extract(value, '$.count'), json_array_length(denied)),
        coalesce(json_extract(value, '$.calls'), denied)
    FROM runs LEFT JOIN settings ON settings.id = 'denials ' || runs.id WHERE denied != '[]';
    DELETE FROM settings WHERE id LIKE 'denials %';

    ALTER TABLE itineraries ADD COLUMN task TEXT;
    ALTER TABLE itineraries ADD COLUMN warnings TEXT DEFAULT '[]';
    ALTER TABLE itineraries ADD COLUMN tree_at_end TEXT;
    ALTER TABLE itineraries ADD COLUMN changed_after_end INT DEFAULT 0;
    ALTER TABLE itineraries ADD COLUMN paused INT DEFAULT 0;
    ALTER TABLE itineraries ADD COLUMN takeover TEXT;
    ALTER TABLE runs ADD COLUMN paused INT DEFAULT 0;
    ALTER TABLE services ADD COLUMN itinerary TEXT;
    ALTER TABLE files ADD COLUMN merged INT DEFAULT 0;
    ALTER TABLE itineraries ADD COLUMN cause TEXT;
    ALTER TABLE itineraries ADD COLUMN outcome TEXT;
    ALTER TABLE itineraries ADD COLUMN conflicts TEXT;
    ALTER TABLE itineraries ADD COLUMN spared INT DEFAULT 0;
    ALTER TABLE flights ADD COLUMN restarts INT DEFAULT 0;
    ALTER TABLE flights ADD COLUMN resumes TEXT;
    ALTER TABLE flights ADD COLUMN reason TEXT;
    ALTER TABLE flights ADD COLUMN fresh INT DEFAULT 0;
    ALTER TABLE runs ADD COLUMN conversation TEXT;
    ALTER TABLE runs ADD COLUMN resumes TEXT;
    ALTER TABLE runs ADD COLUMN began_in TEXT;
    ALTER TABLE runs ADD COLUMN marked_shell_since REAL;
    ALTER TABLE scents ADD COLUMN untrusted INT DEFAULT 0;
    ALTER TABLE itineraries ADD COLUMN node TEXT;
    ALTER TABLE runs ADD COLUMN node TEXT;
    ALTER TABLE services ADD COLUMN node TEXT;

    CREATE TABLE parked_runs (
        id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE, itinerary TEXT NOT NULL, agent TEXT NOT NULL
    );
    CREATE TABLE parked_requests (
        id TEXT PRIMARY KEY, request TEXT NOT NULL, run TEXT NOT NULL, itinerary TEXT NOT NULL,
        agent TEXT NOT NULL, likeness TEXT NOT NULL, asked_at REAL NOT NULL, call TEXT, question TEXT, answer TEXT
    );

    CREATE TABLE messages (
        id TEXT PRIMARY KEY, work TEXT NOT NULL, number INT NOT NULL, text TEXT NOT NULL,
        itinerary TEXT NOT NULL REFERENCES itineraries ON DELETE CASCADE, agent TEXT, run TEXT,
        state TEXT NOT NULL, in_briefing INT, operation TEXT, noted_at INT
    );
    CREATE INDEX messages_by_work ON messages (work);
    CREATE INDEX messages_by_run ON messages (run);
    CREATE INDEX messages_by_itinerary ON messages (itinerary);

    CREATE TABLE own_work (
        id TEXT PRIMARY KEY REFERENCES itineraries ON DELETE CASCADE, named TEXT, unnamed TEXT, commits TEXT,
        mixed TEXT, branches TEXT, first_head TEXT
    );

    CREATE TABLE tasks (
        id TEXT PRIMARY KEY, title TEXT NOT NULL, pipeline TEXT NOT NULL,
        added_at REAL NOT NULL, changed_at REAL NOT NULL, key TEXT, url TEXT, state TEXT NOT NULL,
        reason TEXT, detail TEXT, after TEXT, priority INT, origin TEXT, reverts TEXT,
        taint TEXT NOT NULL, attempts INT, attempts_used INT, itineraries TEXT, spent_usd REAL, report TEXT,
        repository TEXT, "into" TEXT, branch TEXT, base TEXT, tip TEXT, files TEXT, added INT, removed INT,
        "commit" TEXT, flaky INT, has_unseen_commits INT, added_by TEXT NOT NULL, added_in TEXT, was_sent INT,
        remote TEXT, pull TEXT, admitted INT DEFAULT 0,
        paused INT DEFAULT 0, ended_at REAL
    );
    CREATE INDEX tasks_by_end ON tasks (ended_at);
    CREATE INDEX tasks_by_key ON tasks (key) WHERE key IS NOT NULL;
    CREATE INDEX tasks_by_origin ON tasks (origin) WHERE origin IS NOT NULL;
    CREATE TABLE task_texts (
        id TEXT PRIMARY KEY REFERENCES tasks ON DELETE CASCADE, body TEXT NOT NULL, feedback TEXT NOT NULL,
        told TEXT NOT NULL, cause TEXT NOT NULL, fresh INT DEFAULT 0
    );
    CREATE TABLE imports (id TEXT PRIMARY KEY, heading TEXT NOT NULL, task TEXT NOT NULL);
    CREATE INDEX imports_by_heading ON imports (heading);
    CREATE TABLE sourced (
        id TEXT PRIMARY KEY, heading TEXT NOT NULL, pipeline TEXT NOT NULL, task TEXT NOT NULL, fields TEXT,
        is_gone INT, was_paused INT
    );
    CREATE INDEX sourced_by_pipeline ON sourced (pipeline);
    CREATE INDEX sourced_by_task ON sourced (task);
    CREATE TABLE checks (
        id TEXT PRIMARY KEY, task TEXT NOT NULL REFERENCES tasks ON DELETE CASCADE, result TEXT NOT NULL,
        command TEXT, output TEXT, started_at REAL, ended_at REAL, "commit" TEXT, in_queue INT, node TEXT
    );
    CREATE INDEX checks_by_task ON checks (task);
    CREATE TABLE merge_queues (
        id TEXT PRIMARY KEY, repository TEXT NOT NULL, "into" TEXT NOT NULL, cause TEXT NOT NULL,
        paused TEXT NOT NULL, tip TEXT
    );
    CREATE TABLE merge_intents (
        id TEXT PRIMARY KEY, queue TEXT NOT NULL, approved TEXT NOT NULL, parent TEXT NOT NULL,
        "commit" TEXT NOT NULL, flaky INT
    );
    """,
)
