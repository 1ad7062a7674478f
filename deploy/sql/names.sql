-- The names that the other files share. Change them with psql's --set schema=... --set prefix=...
\if :{?schema}
\else
    \set schema oncepost
\endif
\if :{?prefix}
\else
    \set prefix oncepost
\endif

\set migrator :prefix _migrator
\set worker   :prefix _worker
\set api      :prefix _api
\set relay    :prefix _relay
\set enqueuer :prefix _enqueuer
\set operator :prefix _operator
\set console  :prefix _console
\set reader   :prefix _reader
