-- What a request's receipt knows beyond its payload_hash. All three are null
-- if a program of version 1 stored it.
alter table {schema}.inbox_batch
    -- Decides what is a repeat. Version 1 reads only payload_hash, which is the
    -- same for some requests that differ, and differs for some that are the same.
    -- It is empty for a batch of messages, where each payload_hash decides alone.
    add content_hash bytea,
    -- Who may be given the result: the caller that the route named or, if it
    -- named none, whoever presents the credentials that have these digests.
    add caller       text collate "C",
    add credentials  bigint[];
