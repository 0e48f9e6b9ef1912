-- The latest Kafka transactions of each writer with exactly_once. A row is written before its transaction commits.
-- Those that did are the one whose token Kafka has, its parent, that one's parent and so on.
CREATE TABLE transactions (
    writer TEXT NOT NULL,
    number BIGINT NOT NULL,
    token TEXT NOT NULL,
    parent TEXT,
    -- 16 bytes for each message.
    marks BYTEA NOT NULL,
    written_at BIGINT NOT NULL,
    PRIMARY KEY (writer, number, token)
);
CREATE INDEX transactions_age ON transactions (written_at);
