-- Checkpoints that others than their host have signed; signers counts those
-- others, and key_id is that of the host's key.
CREATE TABLE IF NOT EXISTS $.cosigned {cluster} (
	host LowCardinality(String),
	size UInt64 CODEC(Delta, ZSTD),
	signers UInt32 CODEC(ZSTD),
	key_id UInt32 CODEC(ZSTD),
	checkpoint String CODEC(ZSTD)
) ENGINE = {replicated}ReplacingMergeTree({replica}) ORDER BY (host, size, signers, key_id)
