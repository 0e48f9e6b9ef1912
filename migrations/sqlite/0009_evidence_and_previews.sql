-- JSON: what the latest tries of any node said of an end point.
CREATE TABLE endpoint_evidence (
    name TEXT PRIMARY KEY,
    evidence TEXT NOT NULL
) STRICT;

-- What a seek's dry run showed, as JSON. The id is its `selection`.
CREATE TABLE seek_previews (
    id TEXT PRIMARY KEY,
    queue TEXT NOT NULL,
    made_at INTEGER NOT NULL,
    preview TEXT NOT NULL
) STRICT;

CREATE INDEX parked_stopped_lanes ON parked (queue, part, id) WHERE status = 'hold' AND head = 1 AND lane IS NOT NULL;

-- Set when the action was on an end point.
ALTER TABLE audit ADD COLUMN endpoint TEXT;
UPDATE audit SET endpoint = substr(target, 11) WHERE queue IS NULL AND target LIKE 'end point %';

-- The latest revision, and its payload if the original is stored too.
ALTER TABLE tracked ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tracked ADD COLUMN edited_payload BLOB;
UPDATE tracked SET revision = p.revision,
    edited_payload = CASE WHEN tracked.payload IS NOT NULL THEN COALESCE(r.unwrapped, r.value) END
FROM parked p JOIN revisions r ON r.parked_id = p.id AND r.revision = p.revision
WHERE p.id = tracked.parked_id AND p.revision > 0;
-- The revision that was tried, or that an edit made.
ALTER TABLE tracked_events ADD COLUMN revision INTEGER;

-- For a recipient that takes only some of an alert's messages: JSON about those, and when none was left.
ALTER TABLE notices ADD COLUMN share TEXT;
ALTER TABLE notices ADD COLUMN ended_at INTEGER;
