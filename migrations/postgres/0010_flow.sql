-- How often in a row the row's own try has found its end point unavailable.
ALTER TABLE parked ADD COLUMN setbacks BIGINT NOT NULL DEFAULT 0;

-- When the pause ends by itself.
ALTER TABLE paused_endpoints ADD COLUMN ends_at BIGINT;

ALTER TABLE tracked ADD COLUMN system TEXT;
UPDATE tracked SET system = (SELECT p.system FROM parked p WHERE p.id = tracked.parked_id) WHERE parked_id IS NOT NULL;

-- What each queue has seen of each system's interfaces. A name that the messages lack is empty.
CREATE TABLE interfaces (
    queue TEXT NOT NULL,
    system TEXT NOT NULL,
    interface TEXT NOT NULL,
    endpoint TEXT,
    read_count BIGINT NOT NULL,
    last_read_at BIGINT NOT NULL,
    last_delivered_at BIGINT NOT NULL,
    PRIMARY KEY (queue, system, interface)
);

CREATE TABLE interface_rates (
    slot BIGINT NOT NULL,
    queue TEXT NOT NULL,
    system TEXT NOT NULL,
    interface TEXT NOT NULL,
    delivered BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    PRIMARY KEY (slot, queue, system, interface)
);

-- One node's tries of an end point within ten seconds.
CREATE TABLE paces (
    slot BIGINT NOT NULL,
    endpoint TEXT NOT NULL,
    node TEXT NOT NULL,
    most BIGINT,
    rate BIGINT,
    in_flight BIGINT NOT NULL,
    replies BIGINT NOT NULL,
    reply_micros BIGINT NOT NULL,
    throttled BIGINT NOT NULL,
    PRIMARY KEY (slot, endpoint, node)
);
