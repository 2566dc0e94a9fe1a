-- This is format 1. Any change that an older release would misread needs a new format number.

CREATE TABLE records (
    key INTEGER PRIMARY KEY,  -- A newer record has a higher key.
    id TEXT NOT NULL UNIQUE,
    created_ms INTEGER NOT NULL,
    producer TEXT NOT NULL,
    exit_code INTEGER,
    exact INTEGER NOT NULL,  -- This is 0 if only the metadata was kept.
    source_ids TEXT,  -- The ids are separated by spaces.
    code_sha256 TEXT,
    operation_sha256 TEXT
);
CREATE INDEX metadata_only_records ON records (key) WHERE NOT exact;

-- A stdout or stderr with no row here is empty.
CREATE TABLE streams (
    record INTEGER NOT NULL,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    content INTEGER,  -- This is NULL in a metadata-only record.
    PRIMARY KEY (record, name)
) WITHOUT ROWID;
CREATE INDEX streams_by_content ON streams (content);

-- A row lives as long as any stream points to it. One with an empty hash is a draft, which drafts.py describes.
CREATE TABLE contents (
    key INTEGER PRIMARY KEY,
    sha256 BLOB NOT NULL,
    size INTEGER NOT NULL,
    lines INTEGER NOT NULL,
    is_text INTEGER NOT NULL
);
CREATE INDEX contents_by_hash ON contents (sha256);
CREATE INDEX contents_not_text ON contents (key) WHERE NOT is_text;

-- Within one content, keys rise with `start`. The columns are those of `Chunk`.
CREATE TABLE chunks (
    key INTEGER PRIMARY KEY,
    content INTEGER NOT NULL,
    start INTEGER NOT NULL,
    size INTEGER NOT NULL,
    line INTEGER NOT NULL,
    mid_line INTEGER NOT NULL,
    data BLOB NOT NULL  -- This is compressed with zlib.
);
CREATE INDEX chunks_by_line ON chunks (content, line);
