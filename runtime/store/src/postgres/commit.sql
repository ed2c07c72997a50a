-- Applies all commits of a group, or none. group.rs describes the arguments, and outcomes other than 'applied'.
-- Every check comes before the first write, so a group that is refused has nothing to roll back or to sync.
create function melra.commit(
    ids bytea[], expected_keys bytea[], expected_versions int8[],
    put_keys bytea[], put_values bytea[], put_distances int8[], deleted_keys bytea[],
    counted_keys bytea[], amounts int8[], lows int8[], highs int8[],
    entries bytea[], time_text bytea, time_bytes bytea, notification text,
    out outcome text, out last_version int8, out key_at_fault bytea
) language plpgsql as $$
declare
    -- Assigning a function's result is cheaper than `perform`, which starts a whole query.
    ignored text;
    stored bytea;
    number int8;
    link bytea;
    entry bytea;
begin
    -- Held until this transaction is durable and visible, so versions and the chain follow one order.
    ignored := pg_advisory_xact_lock(1835363442, 0);

    select version into last_version from melra.commit_ids where id = any(ids);
    if found then
        outcome := 'repeated';
        return;
    end if;

    select expected.key into key_at_fault
        from (select unnest(expected_keys) as key, unnest(expected_versions) as version) expected
        where expected.version is distinct from (select version from melra.records where key = expected.key);
    if found then
        outcome := 'conflict';
        return;
    end if;

    for i in 1..cardinality(counted_keys) loop
        select value into stored from melra.records where key = counted_keys[i];
        number := coalesce(('x' || encode(substr(stored, 1, 8), 'hex'))::bit(64)::int8, 0);
        if length(stored) <> 8 or number not between lows[i] and highs[i] then
            outcome := case when length(stored) <> 8 then 'malformed' else 'ceiling' end;
            key_at_fault := counted_keys[i];
            return;
        elsif amounts[i] is not null then
            put_values[array_position(put_keys, counted_keys[i])] := int8send(number + amounts[i]);
        end if;
    end loop;

    -- The same bytes as melra_core::audit::chain::append, which the store's tests hold it to.
    if entries <> '{}' then
        select value into stored from melra.records where key = 'chain-tip';
        if not found then
            stored := decode(repeat('00', 40), 'hex');
        elsif length(stored) <> 40 then
            outcome := 'malformed';
            key_at_fault := 'chain-tip';
            return;
        end if;
        number := ('x' || encode(substr(stored, 1, 8), 'hex'))::bit(64)::int8;
        link := substr(stored, 9);
        foreach entry in array entries loop
            number := number + 1;
            link := sha256(link || int8send(number) || time_text || entry);
            put_keys := array_append(put_keys, convert_to('chain/' || lpad(to_hex(number), 12, '0'), 'UTF8'));
            put_values := array_append(put_values, link || time_bytes || entry);
        end loop;
        put_keys := array_append(put_keys, 'chain-tip');
        put_values := array_append(put_values, int8send(number) || link);
    end if;

    -- The lock makes these versions consecutive.
    for i in 1..cardinality(ids) loop
        last_version := nextval('melra.versions');
        insert into melra.commit_ids values (ids[i], last_version);
        -- One scan in 10,000 commits costs less than an index on `version` that each of them must update.
        if last_version % 10000 = 0 then
            delete from melra.commit_ids where version < last_version - 100000;
        end if;
    end loop;

    if deleted_keys <> '{}' then
        delete from melra.records where key = any(deleted_keys);
    end if;
    -- The chain's rows have no distance, and take the group's last version.
    insert into melra.records
        select key, last_version - coalesce(distance, 0), value
        from (select unnest(put_keys) as key, unnest(put_distances) as distance, unnest(put_values) as value) put
        on conflict (key) do update set version = excluded.version, value = excluded.value;
    ignored := pg_notify('melra', notification);
    outcome := 'applied';
end $$;
