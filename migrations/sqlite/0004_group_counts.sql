-- How many open rows each error group has, so that listing the groups does not read the rows.
CREATE TABLE group_counts (
    queue TEXT NOT NULL,
    status TEXT NOT NULL,
    error_group TEXT NOT NULL,
    part INTEGER NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (queue, status, error_group, part)
) STRICT;
CREATE INDEX group_counts_empty ON group_counts (queue, part) WHERE count = 0;

INSERT INTO group_counts (queue, status, error_group, part, count)
SELECT queue, status, error_group, part, count(*) FROM parked WHERE resolved_at IS NULL AND error_group IS NOT NULL
GROUP BY queue, status, error_group, part;
