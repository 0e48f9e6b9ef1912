-- Tells one fault of a subject from the next, such as the errors that block a partition in turn.
ALTER TABLE alerts ADD COLUMN cause TEXT NOT NULL DEFAULT '';

-- What a recipient has still to hear of an alert. The row goes once it has been told that the alert cleared.
CREATE TABLE notices (
    recipient TEXT NOT NULL,
    alert_id BIGINT NOT NULL REFERENCES alerts (id) ON DELETE CASCADE,
    queued_at BIGINT NOT NULL,
    -- How many notices went out, when the last did, and the alert's cause at that time.
    sent BIGINT NOT NULL DEFAULT 0,
    sent_at BIGINT,
    told_cause TEXT,
    -- The end of a node's claim, or of the wait after a failure.
    not_before BIGINT NOT NULL DEFAULT 0,
    failures BIGINT NOT NULL DEFAULT 0,
    error TEXT,
    PRIMARY KEY (alert_id, recipient)
);

-- One row for each message of a tracked queue, written when it is delivered, skipped or parked.
CREATE TABLE tracked (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    queue TEXT NOT NULL,
    generation TEXT NOT NULL,
    part BIGINT NOT NULL,
    record_offset BIGINT NOT NULL,
    search TEXT,
    search_hash BIGINT,
    received_at BIGINT NOT NULL,
    -- Null while it is parked and open.
    closed_at BIGINT,
    -- Without it, the row is the whole story: delivered to its end point at closed_at, or skipped if it has none.
    parked_id BIGINT,
    endpoint TEXT,
    payload BYTEA
);
-- Led by a stretch of ids, so that a commit rewrites a few recent pages and not one for each message.
CREATE INDEX tracked_searches ON tracked ((id / 16384), search_hash) WHERE search_hash IS NOT NULL;
CREATE INDEX tracked_offsets ON tracked (part, record_offset);
CREATE INDEX tracked_closed ON tracked (queue, closed_at) WHERE closed_at IS NOT NULL;
CREATE INDEX tracked_parked ON tracked (parked_id) WHERE parked_id IS NOT NULL;

-- What happened to a tracked message that was parked. It outlives the parked row.
CREATE TABLE tracked_events (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    parked_id BIGINT NOT NULL,
    at BIGINT NOT NULL,
    event TEXT NOT NULL,
    detail TEXT
);
CREATE INDEX tracked_events_of_message ON tracked_events (parked_id, id);
