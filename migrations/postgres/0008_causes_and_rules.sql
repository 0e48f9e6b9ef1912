-- The cause of the error in words, and as JSON the values in its variable parts. A row that has an error and no name
-- was grouped by an earlier release, and is grouped afresh in the background.
ALTER TABLE parked ADD COLUMN error_name TEXT;
ALTER TABLE parked ADD COLUMN error_values TEXT;
CREATE INDEX parked_unnamed ON parked (id) WHERE error IS NOT NULL AND error_name IS NULL;

-- The rule that matched the error.
ALTER TABLE parked ADD COLUMN rule TEXT;
CREATE INDEX parked_rules ON parked (rule, queue) WHERE rule IS NOT NULL AND resolved_at IS NULL;
-- JSON: the rule, and what it did.
ALTER TABLE tries ADD COLUMN rule TEXT;

-- How many tries each rule has matched. Each partition has rows of its own, which its cursor row locks.
CREATE TABLE rule_matches (
    rule TEXT NOT NULL,
    queue TEXT NOT NULL,
    part BIGINT NOT NULL,
    count BIGINT NOT NULL,
    last_at BIGINT NOT NULL,
    PRIMARY KEY (rule, queue, part)
);
