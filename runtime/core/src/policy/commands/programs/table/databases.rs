//! The clients of databases. A call counts as one that writes unless its words show only queries.

use crate::policy::commands::programs::{readers::databases, row::*};

const POSTGRES_OPTIONS: &[OptionRow] = &[
    takes("-h --host", Value::Host),
    takes("-d --dbname", Value::Other),
    writes("-f --file"),
    text("-F -j -n -p -t -U --format --port --table --username"),
];

const ALEMBIC_STEP: Row =
    row("downgrade stamp", SERVICE).operands(&[TEXT]).options(&[switches("--sql").lower_to(FILES)]);

pub(super) const ROWS: &[Row] = &[
    row("psql pgcli", SERVICE)
        .reader(databases::read_psql)
        .options(&[
            takes("-h --host", Value::Host),
            takes("-d --dbname", Value::Other),
            reads("-f --file"),
            writes("-L -o --log-file --output"),
            text("-c -F -P -p -U -v --command --port --set --username"),
        ])
        .examples(&[
            "psql -h db -c 'SELECT count(*) FROM a WHERE b = 1;' => network; host db",
            "psql -c '\\dt' postgres://me@db/a => network; host db",
            "psql -c 'select 1; drop table a' => service_change",
            "psql -c 'with a as (delete from b returning c) select 1' => service_change",
            "psql -c 'select pg_terminate_backend(1)' => service_change; routine",
            "psql -c 'select 1' -f a.sql => service_change; read a.sql; routine",
            "psql -l => network",
            "psql -h localhost -c 'insert into a values (1)' => service_change; host localhost; routine",
            "psql -h db -c 'insert into a values (1)' => service_change; host db",
            "psql $url -f a.sql => service_change; read a.sql",
            "psql => service_change; routine",
        ]),
    row("mysql mariadb mycli", SERVICE)
        .reader(databases::read_mysql)
        .options(&[
            takes("-h --host", Value::Host),
            text("-D -e -P -S -u --database --execute --init-command --port --user"),
            text("-p --password").optional(),
        ])
        .examples(&["mysql -psecret -e 'show tables' => network", "mysql -e $query => service_change"]),
    row("sqlite3 duckdb", FILES)
        .operands(&[TEXT])
        .single_dash_options()
        .reader(databases::read_sqlite)
        .options(&[reads("-init"), text("-c -cmd -newline -nullvalue -separator")])
        .examples(&[
            "sqlite3 a.db 'delete from b' => files; write a.db",
            "sqlite3 -header a.db .tables 'select 1' => files; read a.db",
            "sqlite3 :memory: '.shell git push' => files; script git push",
            "sqlite3 a.db '.import .env b' => files; write a.db; read .env",
        ]),
    row("redis-cli valkey-cli", SERVICE)
        .operands(&[TEXT])
        .options_end_at_operand()
        .reader(databases::read_redis)
        .options(&[
            takes("-h -u", Value::Host),
            text("-a -i -n -p -r --pass --pattern --user"),
            reads("--eval"),
            switches("--raw --scan --tls"),
        ])
        .examples(&["redis-cli -n 1 GET a => network", "redis-cli flushall => service_change"]),
    row("mongosh mongo", SERVICE)
        .reader(databases::read_mongo)
        .options(&[takes("--host", Value::Host), reads("-f --file"), text("-p -u --eval --password --port --username")])
        .examples(&[
            "mongosh --eval 'db.a.find({b: 1}).limit(5)' => network",
            "mongosh --eval 'db.a.find().forEach(b => db.a.deleteOne(b))' => service_change",
        ]),
    row("pg_dump pg_dumpall pg_isready", NETWORK)
        .options(POSTGRES_OPTIONS)
        .examples(&["pg_dump -f a b => network; write a"]),
    row("mysqldump mariadb-dump mongodump mongoexport", NETWORK).examples(&["mysqldump a => network"]),
    row("pg_restore", SERVICE)
        .options(&[switches("-l --list").routine()])
        .examples(&["pg_restore -l a => service_change; routine"]),
    row("mysqladmin", SERVICE)
        .subcommands(&[row("ping status version processlist", SERVICE).routine()])
        .examples(&["mysqladmin ping => service_change; routine", "mysqladmin drop a => service_change"]),
    row("createdb createuser", SERVICE)
        .options(&[takes("-h --host", Value::Host)])
        .reader(databases::read_local_change)
        .examples(&["createdb a => service_change; routine", "createdb -h db a => service_change; host db"]),
    row(
        "dropdb dropuser mysqlimport mongorestore mongoimport sqlcmd cqlsh \
        clickhouse-client influx flyway liquibase",
        SERVICE,
    )
    .examples(&["dropdb a => service_change"]),
    row("alembic", FILES)
        .options(&[reads("-c --config"), text("-m -n -x --message --name")])
        .subcommands(&[ALEMBIC_STEP.named("upgrade").routine(), ALEMBIC_STEP])
        .examples(&[
            "alembic downgrade base => service_change",
            "alembic upgrade head => service_change; routine",
            "alembic upgrade head --sql => files",
        ]),
    row("sqlx diesel", FILES)
        .subcommands(&[
            row("database db", SERVICE).operands(&[TEXT]).subcommands(&[row("create setup", SERVICE).routine()]),
            row("setup", SERVICE).operands(&[TEXT]).routine(),
            row("migrate migration", FILES).subcommands(&[row("run", SERVICE).routine(), row("revert redo", SERVICE)]),
        ])
        .examples(&["sqlx database drop => service_change", "diesel migration run => service_change; routine"]),
    row("knex sequelize sequelize-cli", FILES)
        .subcommands(&[
            row("db:create db:migrate db:seed db:seed:all migrate:latest migrate:up seed:run", SERVICE).routine(),
            row("db:drop db:migrate:undo db:migrate:undo:all db:seed:undo:all migrate:down migrate:rollback", SERVICE),
        ])
        .examples(&["knex migrate:rollback => service_change"]),
];
