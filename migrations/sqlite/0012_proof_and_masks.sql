-- What proves a delivery: the SHA-256 of what was sent, and what `tracking.receipt` found in the reply.
ALTER TABLE tracked ADD COLUMN sha256 BLOB;
ALTER TABLE tracked ADD COLUMN receipt TEXT;
ALTER TABLE tracked ADD COLUMN interface TEXT;
UPDATE tracked SET interface = (SELECT p.interface FROM parked p WHERE p.id = tracked.parked_id) WHERE parked_id IS NOT NULL;
-- 1 if one of its search values holds a masked value.
ALTER TABLE tracked ADD COLUMN is_masked INTEGER;

-- The search values of a message's records after the first.
CREATE TABLE tracked_values (
    tracked_id INTEGER NOT NULL REFERENCES tracked (id) ON DELETE CASCADE,
    place INTEGER NOT NULL,
    search TEXT NOT NULL,
    search_hash INTEGER NOT NULL,
    PRIMARY KEY (tracked_id, place)
) STRICT;
CREATE INDEX tracked_values_searches ON tracked_values (search_hash);

-- The masks that the errors of its parked messages have been searched with.
ALTER TABLE queues ADD COLUMN masks TEXT NOT NULL DEFAULT '';

-- `deleted_version` and `deleted_lane` of rows that were removed before their owner may have heard of the deletion.
CREATE TABLE removed_lanes (
    queue TEXT NOT NULL,
    part INTEGER NOT NULL,
    version INTEGER NOT NULL,
    lane INTEGER NOT NULL,
    deleted_at INTEGER NOT NULL
) STRICT;
CREATE INDEX removed_lanes_versions ON removed_lanes (queue, part, version);
