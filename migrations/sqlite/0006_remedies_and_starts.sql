-- The message without its commands, and what those would do, as JSON.
ALTER TABLE alerts ADD COLUMN explanation TEXT;
ALTER TABLE alerts ADD COLUMN remedy TEXT;
-- The `start` that gave the queue its first positions, if it did.
ALTER TABLE queues ADD COLUMN first_start TEXT;
