-- The tables of format 2 in PostgreSQL. A change here or in commit.sql is a new format.

create schema if not exists melra;

-- One row. `founder` is the host whose home was copied in, and whose older records name no host.
create table melra.store (format int4 not null, key_check text not null, founder text);

create table melra.records (key bytea primary key, version int8 not null, value bytea not null)
    with (fillfactor = 90, toast_tuple_target = 8160);
-- Large values are sealed, and so do not compress.
alter table melra.records alter value set storage external;

-- The latest commits, so that one which is sent again is applied once.
create table melra.commit_ids (id bytea primary key, version int8 not null);
create sequence melra.versions;
