-- How often in a row the row's own try has found its end point unavailable.
ALTER TABLE parked ADD COLUMN setbacks INTEGER NOT NULL DEFAULT 0;

-- When the pause ends by itself.
ALTER TABLE paused_endpoints ADD COLUMN ends_at INTEGER;

ALTER TABLE tracked ADD COLUMN system TEXT;
UPDATE tracked SET system = (SELECT p.system FROM parked p WHERE p.id = tracked.parked_id) WHERE parked_id IS NOT NULL;

-- What each queue has seen of each system's interfaces. A name that the messages lack is empty.
CREATE TABLE interfaces (
    queue TEXT NOT NULL,
    system TEXT NOT NULL,
    interface TEXT NOT NULL,
    endpoint TEXT,
    read_count INTEGER NOT NULL,
    last_read_at INTEGER NOT NULL,
    last_delivered_at INTEGER NOT NULL,
    PRIMARY KEY (queue, system, interface)
) STRICT;

CREATE TABLE interface_rates (
    slot INTEGER NOT NULL,
    queue TEXT NOT NULL,
    system TEXT NOT NULL,
    interface TEXT NOT NULL,
    delivered INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    PRIMARY KEY (slot, queue, system, interface)
) STRICT;

-- One node's tries of an end point within ten seconds.
CREATE TABLE paces (
    slot INTEGER NOT NULL,
    endpoint TEXT NOT NULL,
    node TEXT NOT NULL,
    most INTEGER,
    rate INTEGER,
    in_flight INTEGER NOT NULL,
    replies INTEGER NOT NULL,
    reply_micros INTEGER NOT NULL,
    throttled INTEGER NOT NULL,
    PRIMARY KEY (slot, endpoint, node)
) STRICT;
