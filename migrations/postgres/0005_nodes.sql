-- One row for each running process. Its lease covers every cursor that has the process as its owner.
CREATE TABLE nodes (
    process TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    -- Of its configuration.
    digest TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    renewed_at BIGINT NOT NULL,
    lease_until BIGINT NOT NULL,
    -- JSON: for each partition whose checkpoints the database refuses, the reason.
    refusals TEXT
);

-- How often a target has refused the message. Unlike `tries`, no action resets it.
ALTER TABLE parked ADD COLUMN failures BIGINT NOT NULL DEFAULT 0;
