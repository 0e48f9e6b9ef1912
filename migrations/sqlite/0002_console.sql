-- A sign-in to the console. The cookie itself is never stored.
CREATE TABLE sessions (
    digest TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    -- JSON: what it rests on. Each request checks that against the configuration.
    grounds TEXT NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

-- Passwords tried for one account since its last sign-in.
CREATE TABLE password_attempts (
    account TEXT PRIMARY KEY,
    attempts INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

-- Every node's tries in the ten seconds from `slot`.
CREATE TABLE rates (
    queue TEXT NOT NULL,
    slot INTEGER NOT NULL,
    delivered INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    PRIMARY KEY (slot, queue)
) STRICT;
