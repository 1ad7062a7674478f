-- Version 2 removes nothing that programs of version 1 use, so they go on working while they are replaced.
update {schema}.installation set version = 2;

-- In the order in which running workers take them, to avoid a deadlock.
lock table {schema}.installation, {schema}.consumer_position, {schema}.consumer_inbox, {schema}.effect, {schema}.inbox_batch,
    {schema}.quarantine, {schema}.relay_lease
in access exclusive mode;
