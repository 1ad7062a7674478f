-- Version 2 only adds, so programs of version 1 go on working while they are replaced.
update {schema}.installation set version = 2;
