-- Format 1 in PostgreSQL. A change here is a new format.

create schema if not exists melra;

-- One row. `founder` is the host whose home was copied in, and whose older records name no host.
create table melra.store (format int4 not null, key_check text not null, founder text);

create table melra.records (key bytea primary key, version int8 not null, value bytea not null)
    with (fillfactor = 90, toast_tuple_target = 8160);
-- Large values are sealed, and so do not compress.
alter table melra.records alter value set storage external;

create table melra.commits (id bytea primary key, version int8 not null);
create sequence melra.versions;

-- Applies a group of commits, and gives a row for each. The arrays are the columns of a list of instructions, which
-- group.rs describes. A commit writes only at its end, so one that is refused has nothing to roll back.
create function melra.commit(
    kinds "char"[], keys bytea[], bodies bytea[], numbers int8[], lows int8[], highs int8[],
    time_text bytea, time_bytes bytea, news text
) returns table (outcome "char", landed_as int8, culprit bytea) language plpgsql as $$
declare
    kind "char";
    commit_id bytea;
    put_keys bytea[];
    put_values bytea[];
    deleted bytea[];
    stored bytea;
    amount int8;
    tip bytea;
    link bytea;
    any_landed bool := false;
begin
    -- Held until this transaction is durable and visible, so versions and the chain follow one order.
    perform pg_advisory_xact_lock(1835363442, 0);
    for i in 1..cardinality(kinds) loop
        kind := kinds[i];
        if kind = 'b' then
            commit_id := keys[i];
            put_keys := '{}'; put_values := '{}'; deleted := '{}'; tip := null; culprit := null;
            select version into landed_as from melra.commits where id = commit_id;
            outcome := case when found then 'l'::"char" end;
        elsif kind = 'z' then
            if outcome is null then
                landed_as := nextval('melra.versions');
                if tip is not null then
                    put_keys := array_append(put_keys, 'chain-tip'::bytea);
                    put_values := array_append(put_values, tip);
                end if;
                if cardinality(deleted) > 0 then
                    delete from melra.records where key = any(deleted);
                end if;
                insert into melra.records select unnest(put_keys), landed_as, unnest(put_values)
                    on conflict (key) do update set version = excluded.version, value = excluded.value;
                insert into melra.commits values (commit_id, landed_as);
                if landed_as % 10000 = 0 then
                    delete from melra.commits where version < landed_as - 100000;
                end if;
                outcome := 'l'; any_landed := true;
            end if;
            return next;
        elsif outcome is not null then
            continue;
        elsif kind = 'p' then
            put_keys := array_append(put_keys, keys[i]);
            put_values := array_append(put_values, bodies[i]);
        elsif kind = 'd' then
            deleted := array_append(deleted, keys[i]);
        elsif kind = 'e' then
            select version into amount from melra.records where key = keys[i];
            if amount is distinct from numbers[i] then
                outcome := 'x'; culprit := keys[i];
            end if;
        elsif kind = 'c' then
            select value into stored from melra.records where key = keys[i];
            if length(stored) <> 8 then
                outcome := '!'; culprit := keys[i];
                continue;
            end if;
            amount := coalesce(('x' || encode(stored, 'hex'))::bit(64)::int8, 0);
            if amount not between lows[i] and highs[i] then
                outcome := '^'; culprit := keys[i];
            elsif numbers[i] is not null then
                put_keys := array_append(put_keys, keys[i]);
                put_values := array_append(put_values, int8send(amount + numbers[i]));
            end if;
        elsif kind = 'a' then
            -- The same bytes as melra_core::audit::chain::append, which the store's tests hold it to.
            if tip is null then
                select value into tip from melra.records where key = 'chain-tip'::bytea;
                tip := coalesce(tip, decode(repeat('00', 40), 'hex'));
            end if;
            if length(tip) <> 40 then
                outcome := '!'; culprit := 'chain-tip'::bytea;
                continue;
            end if;
            amount := ('x' || encode(substr(tip, 1, 8), 'hex'))::bit(64)::int8 + 1;
            link := sha256(substr(tip, 9) || int8send(amount) || time_text || bodies[i]);
            tip := int8send(amount) || link;
            put_keys := array_append(put_keys, convert_to('chain/' || lpad(to_hex(amount), 12, '0'), 'UTF8'));
            put_values := array_append(put_values, link || time_bytes || bodies[i]);
        end if;
    end loop;
    if any_landed then
        perform pg_notify('melra', news);
    end if;
end $$;
