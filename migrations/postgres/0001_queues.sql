-- Times are milliseconds since 1970.

-- One row. The id goes with every offset mirrored to Kafka, which is how another store's commits are recognised.
CREATE TABLE store (
    one BIGINT PRIMARY KEY CHECK (one = 1),
    id TEXT NOT NULL
);

CREATE TABLE queues (
    name TEXT PRIMARY KEY,
    topic TEXT NOT NULL,
    -- How lanes are chosen. It cannot change while rows are open.
    ordering TEXT NOT NULL,
    -- How many partitions the topic had at the first start. `start` applies only to those.
    first_partitions BIGINT,
    -- Inherited by partitions that appear later.
    paused_at BIGINT
);

CREATE TABLE paused_endpoints (
    name TEXT PRIMARY KEY,
    paused_at BIGINT NOT NULL
);

-- Every transaction that changes a partition's parked rows writes this row first, so it is also their lock.
CREATE TABLE cursors (
    queue TEXT NOT NULL,
    part BIGINT NOT NULL,
    generation TEXT NOT NULL,
    topic_id TEXT,
    -- Null until the partition's start is known.
    next_offset BIGINT,
    -- JSON: the finished [start, end) ranges above next_offset.
    finished TEXT NOT NULL DEFAULT '[]',
    epoch BIGINT NOT NULL DEFAULT 0,
    sequence BIGINT NOT NULL DEFAULT 0,
    -- The owning process, null once it lets go, and its node's name.
    owner TEXT,
    node TEXT,
    lease_until BIGINT NOT NULL DEFAULT 0,
    -- Rises with every operator action.
    version BIGINT NOT NULL DEFAULT 0,
    paused_at BIGINT,
    run_requested_at BIGINT,
    hold_next BIGINT,
    -- Another store's commit that an operator has answered with a seek.
    accepted_commit TEXT,
    memo TEXT NOT NULL DEFAULT '{}',
    report TEXT,
    retry_rows BIGINT NOT NULL DEFAULT 0 CHECK (retry_rows >= 0),
    hold_rows BIGINT NOT NULL DEFAULT 0 CHECK (hold_rows >= 0),
    waiting_rows BIGINT NOT NULL DEFAULT 0 CHECK (waiting_rows >= 0),
    open_bytes BIGINT NOT NULL DEFAULT 0 CHECK (open_bytes >= 0),
    PRIMARY KEY (queue, part)
);

CREATE TABLE parked (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    queue TEXT NOT NULL,
    part BIGINT NOT NULL,
    generation TEXT NOT NULL,
    topic_id TEXT,
    record_offset BIGINT NOT NULL,
    -- Null is a lane of its own. A lane's order is the order of its ids.
    lane BIGINT,
    -- 1 for the oldest open row of its lane.
    head BIGINT NOT NULL CHECK (head IN (0, 1)),
    status TEXT NOT NULL CHECK (status IN ('retry', 'hold', 'waiting', 'delivered', 'deleted')),
    -- What it needs to be sent: 0 nothing, 1 a run of the retry instance, 2 a run of its partition's instance.
    turn BIGINT CHECK (turn IN (0, 1, 2)),
    due_at BIGINT NOT NULL,
    tries BIGINT NOT NULL,
    -- Timeouts and lost replies in a row.
    breaks BIGINT NOT NULL,
    -- The sequence number of the checkpoint that claimed it.
    claim BIGINT,
    claimed_until BIGINT,
    -- Where it was last routed; empty if nowhere.
    endpoint TEXT NOT NULL,
    revision BIGINT NOT NULL DEFAULT 0,
    -- The bytes of the current revision with key and headers, and of all revisions.
    size BIGINT NOT NULL,
    stored_bytes BIGINT NOT NULL,
    -- 1 once it has failed or been held. Only such a row stays after it is delivered.
    kept BIGINT NOT NULL CHECK (kept IN (0, 1)),
    parked_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    resolved_at BIGINT,
    -- The cursor's version and the row's lane at its first deletion, which tell the owner that the lane may be free.
    deleted_version BIGINT,
    deleted_lane BIGINT,
    error_group TEXT,
    error TEXT,
    system TEXT,
    interface TEXT,
    record_time BIGINT,
    record_key BYTEA,
    -- For each header, its name and then its value, each after a big-endian 32-bit length; -1 is null.
    headers BYTEA NOT NULL,
    CHECK ((resolved_at IS NULL) = (status IN ('retry', 'hold', 'waiting'))),
    CHECK ((turn IS NOT NULL) = (status IN ('retry', 'waiting'))),
    CHECK (head = 0 OR resolved_at IS NULL)
);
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
    parked_id BIGINT NOT NULL REFERENCES parked (id) ON DELETE CASCADE,
    revision BIGINT NOT NULL,
    edited_at BIGINT,
    edited_by TEXT,
    note TEXT,
    value BYTEA,
    -- The payload inside the value, where that is an envelope. Operators read and search it.
    unwrapped BYTEA,
    PRIMARY KEY (parked_id, revision)
);

CREATE TABLE tries (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    parked_id BIGINT NOT NULL REFERENCES parked (id) ON DELETE CASCADE,
    started_at BIGINT NOT NULL,
    duration_ms BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    revision BIGINT NOT NULL,
    error TEXT,
    reply TEXT
);
CREATE INDEX tries_of_message ON tries (parked_id, id);

-- A run of the retry instance has a row for each partition.
CREATE TABLE runs (
    queue TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('instance', 'retry')),
    part BIGINT NOT NULL,
    fired_at BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    finished_at BIGINT,
    delivered BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    node TEXT NOT NULL,
    PRIMARY KEY (queue, kind, part, fired_at)
);

CREATE TABLE audit (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    queue TEXT,
    -- Set when the action was on one parked message.
    parked_id BIGINT,
    -- What was acted on, in words.
    target TEXT NOT NULL,
    count BIGINT NOT NULL,
    note TEXT
);
CREATE INDEX audit_times ON audit (at);
CREATE INDEX audit_of_message ON audit (parked_id) WHERE parked_id IS NOT NULL;

CREATE TABLE alerts (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind TEXT NOT NULL,
    queue TEXT,
    subject TEXT NOT NULL,
    message TEXT NOT NULL,
    opened_at BIGINT NOT NULL,
    -- When a node last saw the condition.
    seen_at BIGINT NOT NULL,
    cleared_at BIGINT
);
CREATE UNIQUE INDEX alerts_open ON alerts (kind, subject) WHERE cleared_at IS NULL;
