-- Times are milliseconds since 1970.

-- One row. The id goes with every offset mirrored to Kafka, which is how another store's commits are recognised.
CREATE TABLE store (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    id TEXT NOT NULL
) STRICT;

CREATE TABLE queues (
    name TEXT PRIMARY KEY,
    topic TEXT NOT NULL,
    -- How lanes are chosen. It cannot change while rows are open.
    ordering TEXT NOT NULL,
    -- How many partitions the topic had at the first start. `start` applies only to those.
    first_partitions INTEGER,
    -- Inherited by partitions that appear later.
    paused_at INTEGER
) STRICT;

CREATE TABLE paused_endpoints (
    name TEXT PRIMARY KEY,
    paused_at INTEGER NOT NULL
) STRICT;

-- Every transaction that changes a partition's parked rows writes this row first, so it is also their lock.
CREATE TABLE cursors (
    queue TEXT NOT NULL,
    part INTEGER NOT NULL,
    generation TEXT NOT NULL,
    topic_id TEXT,
    -- Null until the partition's start is known.
    next_offset INTEGER,
    -- JSON: the finished [start, end) ranges above next_offset.
    finished TEXT NOT NULL DEFAULT '[]',
    epoch INTEGER NOT NULL DEFAULT 0,
    sequence INTEGER NOT NULL DEFAULT 0,
    -- The owning process, null once it lets go, and its node's name.
    owner TEXT,
    node TEXT,
    lease_until INTEGER NOT NULL DEFAULT 0,
    -- Rises with every operator action.
    version INTEGER NOT NULL DEFAULT 0,
    paused_at INTEGER,
    run_requested_at INTEGER,
    hold_next INTEGER,
    -- Another store's commit that an operator has answered with a seek.
    accepted_commit TEXT,
    memo TEXT NOT NULL DEFAULT '{}',
    report TEXT,
    retry_rows INTEGER NOT NULL DEFAULT 0 CHECK (retry_rows >= 0),
    hold_rows INTEGER NOT NULL DEFAULT 0 CHECK (hold_rows >= 0),
    waiting_rows INTEGER NOT NULL DEFAULT 0 CHECK (waiting_rows >= 0),
    open_bytes INTEGER NOT NULL DEFAULT 0 CHECK (open_bytes >= 0),
    PRIMARY KEY (queue, part)
) STRICT;

CREATE TABLE parked (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    queue TEXT NOT NULL,
    part INTEGER NOT NULL,
    generation TEXT NOT NULL,
    topic_id TEXT,
    record_offset INTEGER NOT NULL,
    -- Null is a lane of its own. A lane's order is the order of its ids.
    lane INTEGER,
    -- 1 for the oldest open row of its lane.
    head INTEGER NOT NULL CHECK (head IN (0, 1)),
    status TEXT NOT NULL CHECK (status IN ('retry', 'hold', 'waiting', 'delivered', 'deleted')),
    -- What it needs to be sent: 0 nothing, 1 a run of the retry instance, 2 a run of its partition's instance.
    turn INTEGER CHECK (turn IN (0, 1, 2)),
    due_at INTEGER NOT NULL,
    tries INTEGER NOT NULL,
    -- Timeouts and lost replies in a row.
    breaks INTEGER NOT NULL,
    -- The sequence number of the checkpoint that claimed it.
    claim INTEGER,
    claimed_until INTEGER,
    -- Where it was last routed; empty if nowhere.
    endpoint TEXT NOT NULL,
    revision INTEGER NOT NULL DEFAULT 0,
    -- The bytes of the current revision with key and headers, and of all revisions.
    size INTEGER NOT NULL,
    stored_bytes INTEGER NOT NULL,
    -- 1 once it has failed or been held. Only such a row stays after it is delivered.
    kept INTEGER NOT NULL CHECK (kept IN (0, 1)),
    parked_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    resolved_at INTEGER,
    -- The cursor's version and the row's lane at its first deletion, which tell the owner that the lane may be free.
    deleted_version INTEGER,
    deleted_lane INTEGER,
    error_group TEXT,
    error TEXT,
    system TEXT,
    interface TEXT,
    record_time INTEGER,
    record_key BLOB,
    -- For each header, its name and then its value, each after a big-endian 32-bit length; -1 is null.
    headers BLOB NOT NULL,
    CHECK ((resolved_at IS NULL) = (status IN ('retry', 'hold', 'waiting'))),
    CHECK ((turn IS NOT NULL) = (status IN ('retry', 'waiting'))),
    CHECK (head = 0 OR resolved_at IS NULL)
) STRICT;
CREATE INDEX parked_lanes ON parked (queue, part, lane, id) WHERE resolved_at IS NULL AND lane IS NOT NULL;
CREATE INDEX parked_due ON parked (queue, part, endpoint, turn, due_at, id)
    WHERE head = 1 AND turn IS NOT NULL AND claim IS NULL;
CREATE INDEX parked_claims ON parked (queue, part, claim) WHERE claim IS NOT NULL;
CREATE INDEX parked_deletions ON parked (queue, part, deleted_version) WHERE deleted_version IS NOT NULL;
CREATE INDEX parked_statuses ON parked (queue, status, id);
CREATE INDEX parked_groups ON parked (queue, status, error_group, id) WHERE error_group IS NOT NULL;
CREATE INDEX parked_resolved ON parked (resolved_at) WHERE resolved_at IS NOT NULL;

-- Revision 0 is the record's own value.
CREATE TABLE revisions (
    parked_id INTEGER NOT NULL REFERENCES parked (id) ON DELETE CASCADE,
    revision INTEGER NOT NULL,
    edited_at INTEGER,
    edited_by TEXT,
    note TEXT,
    value BLOB,
    -- The payload inside the value, where that is an envelope. Operators read and search it.
    unwrapped BLOB,
    PRIMARY KEY (parked_id, revision)
) STRICT;

CREATE TABLE tries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    parked_id INTEGER NOT NULL REFERENCES parked (id) ON DELETE CASCADE,
    started_at INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    revision INTEGER NOT NULL,
    error TEXT,
    reply TEXT
) STRICT;
CREATE INDEX tries_of_message ON tries (parked_id, id);

-- A run of the retry instance has a row for each partition.
CREATE TABLE runs (
    queue TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('instance', 'retry')),
    part INTEGER NOT NULL,
    fired_at INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    finished_at INTEGER,
    delivered INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    node TEXT NOT NULL,
    PRIMARY KEY (queue, kind, part, fired_at)
) STRICT;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    queue TEXT,
    -- Set when the action was on one parked message.
    parked_id INTEGER,
    -- What was acted on, in words.
    target TEXT NOT NULL,
    count INTEGER NOT NULL,
    note TEXT
) STRICT;
CREATE INDEX audit_times ON audit (at);
CREATE INDEX audit_of_message ON audit (parked_id) WHERE parked_id IS NOT NULL;

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    queue TEXT,
    subject TEXT NOT NULL,
    message TEXT NOT NULL,
    opened_at INTEGER NOT NULL,
    -- When a node last saw the condition.
    seen_at INTEGER NOT NULL,
    cleared_at INTEGER
) STRICT;
CREATE UNIQUE INDEX alerts_open ON alerts (kind, subject) WHERE cleared_at IS NULL;
