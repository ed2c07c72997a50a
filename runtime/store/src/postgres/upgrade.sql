-- Takes a store from format 1 to format 2, apart from creating the new `melra.commit`. No record is rewritten, because
-- format 2 reads every value of format 1. The caller holds the write lock.

-- A process that starts from now on waits here to read the format, and then finds the new one.
set local lock_timeout = '1s';
lock table melra.store;

do $$
declare
    sessions text;
begin
    if (select format from melra.store) <> 1 then
        raise duplicate_object using message = 'another process has upgraded the store';
    end if;

    -- Each melra process holds a lock with a random 64-bit key. Locks whose key fits 32 bits, and those of roles that
    -- cannot use the store, belong to other programs.
    select string_agg(concat_ws(' ', 'pid', pid, nullif(application_name, ''), 'from ' || host(client_addr)), ', ')
        into sessions
        from pg_locks join pg_stat_activity using (pid)
        where locktype = 'advisory' and mode = 'ExclusiveLock' and objsubid = 1 and classid not in (0, 4294967295)
            and datname = current_database() and has_table_privilege(usesysid, 'melra.records', 'select');
    if sessions is not null then
        raise object_in_use using message = 'an older melra has a session there (' || sessions || ')';
    end if;
end $$;

drop function melra.commit("char"[], bytea[], bytea[], int8[], int8[], int8[], bytea, bytea, text);
-- An older process that read the format just before the lock may already be inside the old function, waiting for the
-- write lock. The new name makes that function fail at its first statement.
alter table melra.commits rename to commit_ids;
alter index if exists melra.commits_pkey rename to commit_ids_pkey;
