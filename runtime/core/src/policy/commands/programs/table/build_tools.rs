//! The tools of Rust, Go, the JVM, Ruby and other languages, and the runners of a project's tasks.

use crate::policy::commands::{
    PathAction,
    programs::{readers::tasks, row::*},
};

const GO: Row = row("go", FILES).single_dash_options().options(&[folder("-C")]).subcommands(&[
    row("build test vet run list generate", FILES).operands(&[LIST]).options(&[
        writes("-o -coverprofile -cpuprofile -memprofile"),
        helper("-exec -toolexec -vettool"),
        text("-bench -count -f -gcflags -ldflags -p -run -skip -tags -timeout"),
    ]),
    row("get", NETWORK),
    routine("install"),
    row("mod", FILES).operands(&[TEXT]).subcommands(&[row("download tidy vendor", NETWORK)]),
    row("env", FILES).operands(&[TEXT]).options(&[switches("-u -w").raise_to(SYSTEM)]),
]);

const CARGO_SUBCOMMANDS: &[Row] = &[
    row("publish release", PUBLISH).options(&[switches("-n --dry-run").lower_to(NETWORK)]),
    row("yank owner", PUBLISH),
    routine("install uninstall binstall").options(&[switches("--list").lower_to(FILES)]),
    row("login logout", SYSTEM),
    row("add fetch update search info vendor generate-lockfile audit outdated", NETWORK),
    row("build|b check|c test|t bench doc|d clippy fmt fix clean tree metadata remove|rm nextest", FILES)
        .operands(&[TEXT]),
    row("run|r", FILES),
    row("new init", FILES).operands(&[WRITE]).only_adds(),
];

pub(super) const ROWS: &[Row] = &[
    row("cargo", FILES)
        .subcommands(CARGO_SUBCOMMANDS)
        .options(&[
            folder("-C"),
            lists("--manifest-path"),
            writes("--target-dir"),
            text(
                "-F -j -p -Z --bench --bin --color --config --edition --example --exclude --features --jobs \
                --message-format --name --package --profile --registry --target --test --vcs",
            ),
            switches("--frozen --offline").offline(),
            switches("-q -v --all-features --allow-dirty --locked --quiet --release --workspace"),
        ])
        .reader(tasks::read_cargo)
        .released(PACKAGE_MANAGER)
        .examples(&[
            "cargo test -p a secrets -- --nocapture => files",
            "cargo add a => network",
            "cargo install a => system_change; routine",
            "cargo +nightly publish => publish",
            "cargo publish -p a --dry-run => network",
            "cargo --config 'target.a.runner=\"b\"' run => files; redefined",
        ]),
    routine("rustup")
        .subcommands(&[
            row("show which doc", FILES).operands(&[TEXT]),
            row("run", FILES).operands(&[TEXT, Value::Command]),
            routine("toolchain target component").subcommands(&[row("list", FILES)]),
            row("self", SYSTEM).subcommands(&[routine("update")]),
        ])
        .examples(&[
            "rustup update => system_change; routine",
            "rustup run stable cargo test => files; runs cargo test",
        ]),
    row("rustfmt", FILES)
        .operands(&[WRITE])
        .options(&[switches("--check").make_operands(PathAction::Read), text("--config --edition")])
        .examples(&["rustfmt --edition 2024 a.rs => files; write a.rs"]),
    GO.named("go gotip").versioned("go").released(PACKAGE_MANAGER).examples(&[
        "go test -run A ./... => files; list ./...",
        "go build -o /usr/bin/a => files; write /usr/bin/a",
        "go1.22rc1 mod tidy => network",
        "go install a@latest => system_change; routine",
    ]),
    row("gofmt goimports gofumpt shfmt clang-format", FILES)
        .operands(&[READ])
        .single_dash_options()
        .options(&[switches("-i -w").in_place()])
        .examples(&["gofmt -l -w a => files; read a; write a"]),
    row("goreleaser", PUBLISH)
        .options(&[switches("--snapshot").lower_to(FILES)])
        .subcommands(&[row("build check init healthcheck", FILES)])
        .examples(&["goreleaser release => publish", "goreleaser release --snapshot => files"]),
    row("mvn|mvnw|mvnd", FILES)
        .operands(&[TEXT])
        .single_dash_options()
        .reader(tasks::read_maven_goals)
        .options(&[lists("-f --file"), reads("-s --settings"), text("-D -P -pl -rf -T --projects")])
        .examples(&[
            "mvn -q -Dtest=A test => files",
            "./mvnw clean deploy => publish",
            "mvn release:perform => publish",
            "mvn dependency:resolve => network",
        ]),
    row("gradle|gradlew sbt", FILES)
        .operands(&[TEXT])
        .reader(tasks::read_gradle_tasks)
        .options(&[
            folder("-p --project-dir"),
            text("-D -P -x --exclude-task --tests"),
            switches("--refresh-dependencies").raise_to(NETWORK),
            switches("-m --dry-run").lower_to(FILES),
        ])
        .examples(&[
            "./gradlew build -x publish => files",
            "gradle :a:publishAllPublicationsToCentral => publish",
            "gradle publishToMavenLocal assembleRelease => files",
        ]),
    row("java javac kotlinc", FILES)
        .single_dash_options()
        .options(&[reads("-jar"), lists("-classpath -cp --class-path"), writes("-d")])
        .examples(&["java -jar a.jar b => files; read a.jar; mention b"]),
    row("ruby perl", FILES)
        .operands(&[Value::CodeFile, READ])
        .options_end_at_operand()
        .options(&[
            takes("-E -e", Value::Code).replace_first_operand(),
            switches("-h -v").replace_first_operand(),
            text("-i").optional().in_place(),
            text("-F -M -m -r").optional(),
            lists("-I"),
            switches("-0 -a -c -l -n -p -w"),
        ])
        .examples(&[
            "perl -pi -e s/a/b/ c => files; read c; write c",
            "ruby -e 'File.read(\"~/.ssh/a\")' => files; mention ~/.ssh/a; guess read ~/.ssh/a",
            "ruby a.rb => files; read a.rb; code from a.rb",
        ]),
    row("php lua", FILES)
        .operands(&[Value::CodeFile, MENTION])
        .options_end_at_operand()
        .options(&[takes("-e -r", Value::Code).replace_first_operand(), text("-S").replace_first_operand(), text("-d")])
        .examples(&["php a.php => files; read a.php; code from a.php"]),
    row("gem", FILES)
        .subcommands(&[
            row("push yank owner", PUBLISH),
            routine("install|i uninstall update cleanup"),
            row("signin signout", SYSTEM),
            row("fetch search outdated", NETWORK),
        ])
        .released(PACKAGE_MANAGER)
        .examples(&["gem push a.gem => publish", "gem install a => system_change; routine"]),
    row("bundle|bundler", NETWORK)
        .options(&[switches("--local").offline(), switches("-h -v").help()])
        .subcommands(&[
            runner("exec|e", FILES),
            row("check list show info config init platform clean version", FILES).operands(&[TEXT]),
        ])
        .examples(&["bundle => network", "bundle exec rake release => files; runs rake release"]),
    row("rspec", FILES).operands(&[READ]).options(&[text("-e -f -t")]).examples(&["rspec a => files; read a"]),
    row("rubocop", FILES)
        .operands(&[READ])
        .options(&[switches("-A -a --autocorrect --autocorrect-all").in_place(), text("--except --format --only")])
        .examples(&["rubocop -a b => files; read b; write b"]),
    row("composer", FILES)
        .subcommands(&[row("install update require outdated create-project", NETWORK), routine("global")])
        .examples(&["composer require a/b => network"]),
    row("dotnet", FILES)
        .subcommands(&[
            row("restore add", NETWORK),
            row("nuget", NETWORK).subcommands(&[row("push delete", PUBLISH)]),
            row("tool workload", NETWORK).options(&[switches("-g --global").routine()]),
        ])
        .examples(&["dotnet nuget push a => publish"]),
    row("make|gmake", FILES)
        .operands(&[Value::Task])
        .options(&[
            folder("-C --directory"),
            reads("-f --file --makefile"),
            text("-I -o -W"),
            text("-j -l").optional(),
            switches("-B -k -s"),
            switches("-n --dry-run --just-print").lower_to(FILES),
        ])
        .examples(&[
            "make -j4 test RELEASE_DIR=a => files",
            "make build deploy => deploy",
            "make -n deploy => files",
            "make -C ../a => files; write ../a",
        ]),
    row("just task rake invoke mage", FILES)
        .operands(&[Value::Task])
        .options(&[reads("-f --justfile --rakefile --taskfile")])
        .examples(&["just release => publish"]),
    // The operands of these often name a folder or a device, so a word such as `deploy` or `push` says nothing.
    row("adb cloc tokei kustomize yamllint shellcheck hadolint tflint checkov trivy tldr", FILES)
        .examples(&["yamllint deploy => files; mention deploy"]),
    row("cc gcc g++ c++ clang clang++ rustc", FILES)
        .operands(&[READ])
        .options(&[writes("-o --out-dir"), lists("-I -L -isystem"), text("-D -l -x --crate-type --edition --target")])
        .examples(&["gcc -I/usr/include -o a a.c => files; list /usr/include; write a; read a.c"]),
];
