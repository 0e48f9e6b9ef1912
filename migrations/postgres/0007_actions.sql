-- One action of an operator on parked messages. Its counts change in the transactions that change the messages.
CREATE TABLE actions (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    -- Comma-separated.
    queues TEXT NOT NULL,
    target TEXT NOT NULL,
    note TEXT,
    total BIGINT NOT NULL,
    done BIGINT NOT NULL,
    skipped BIGINT NOT NULL,
    -- The process that carries it out. Null once it has been stopped.
    process TEXT
);
CREATE INDEX actions_times ON actions (at);

-- The messages of an action, each as it was before. These rows outlive the messages, as the audit trail does.
CREATE TABLE acted (
    action_id BIGINT NOT NULL,
    parked_id BIGINT NOT NULL,
    queue TEXT NOT NULL,
    part BIGINT NOT NULL,
    record_offset BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    status TEXT NOT NULL,
    turn BIGINT,
    retry_at BIGINT,
    PRIMARY KEY (action_id, parked_id)
);
CREATE INDEX acted_of_message ON acted (parked_id, action_id);

ALTER TABLE audit ADD COLUMN action_id BIGINT;
-- The time for which the action set a retry.
ALTER TABLE audit ADD COLUMN retry_at BIGINT;
CREATE INDEX audit_of_action ON audit (action_id) WHERE action_id IS NOT NULL;

-- What a preview chose.
CREATE TABLE selections (
    id TEXT PRIMARY KEY,
    actor TEXT NOT NULL,
    made_at BIGINT NOT NULL,
    -- JSON: what is to be done. Null until all its chunks are in.
    plan TEXT,
    -- The action that confirmed it.
    action_id BIGINT
);

CREATE TABLE selected (
    selection TEXT NOT NULL REFERENCES selections (id) ON DELETE CASCADE,
    chunk BIGINT NOT NULL,
    queue TEXT NOT NULL,
    -- JSON: the messages, each with the state in which it was seen.
    entries TEXT NOT NULL,
    PRIMARY KEY (selection, chunk)
);

-- The note and the assignee of a whole error group. A message that joins the group gets that assignee.
CREATE TABLE group_marks (
    queue TEXT NOT NULL,
    error_group TEXT NOT NULL,
    assignee TEXT,
    note_id BIGINT,
    PRIMARY KEY (queue, error_group)
);

-- The latest action that changed its status or its payload, and the latest that had a note.
ALTER TABLE parked ADD COLUMN action_id BIGINT;
ALTER TABLE parked ADD COLUMN note_id BIGINT;
ALTER TABLE parked ADD COLUMN assignee TEXT;
-- What tracking finds it by, or else what its lane is chosen by.
ALTER TABLE parked ADD COLUMN business_key TEXT;
-- The time of an operator's retry, until that time has come.
ALTER TABLE parked ADD COLUMN retry_at BIGINT;
CREATE INDEX parked_timed ON parked (retry_at) WHERE retry_at IS NOT NULL;
