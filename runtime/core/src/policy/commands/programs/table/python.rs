//! Python, its package managers and its tools.

use crate::policy::commands::{PathAction, programs::row::*};

const INSTALL_OPTIONS: &[OptionRow] = &[
    reads("-c -r --constraint --requirement --requirements"),
    lists("-e --editable"),
    takes("-f -i --extra-index-url --find-links --index-url", Value::Other),
    writes("-d -t -w --dest --prefix --root --target --wheel-dir"),
    switches("--break-system-packages --system --user").routine(),
    switches("--no-index").offline(),
    switches("-q -U --no-build-isolation --no-deps --quiet --upgrade"),
];

const PIP_SUBCOMMANDS: &[Row] = &[
    row("install download wheel sync", NETWORK).only_adds().options(INSTALL_OPTIONS),
    row("compile lock", NETWORK).operands(&[READ]).options(&[writes("-o --output --output-file")]),
    row("index search", NETWORK),
    row("uninstall", FILES).operands(&[TEXT]).options(INSTALL_OPTIONS),
    row("list", FILES).options(&[switches("-o -u --outdated --uptodate").raise_to(NETWORK), text("--format")]),
    row("show freeze check inspect tree cache debug help", FILES).operands(&[TEXT]),
    row("config", FILES).subcommands(&[row("set unset edit", SYSTEM)]),
];

/// The options with which `uv` and `pipx` choose an environment.
const ENVIRONMENT_OPTIONS: &[OptionRow] = &[
    text("-p --color --extra --group --only-group --package --python"),
    text("-w --from --spec --with --with-editable").raise_to(NETWORK),
    reads("--with-requirements").raise_to(NETWORK),
    lists("--cache-dir --config-file --env-file --project"),
    folder("--directory"),
    switches(
        "-m -q -s -v --active --all-extras --all-groups --all-packages --dev --frozen --isolated --locked --module \
        --no-cache --no-dev --no-project --no-sync --quiet --script --verbose",
    ),
    switches("--offline").offline(),
];

const TOOL_RUNNER: Row = row("run", NETWORK).operands(&[Value::Package]).options(ENVIRONMENT_OPTIONS);

pub(super) const ROWS: &[Row] = &[
    row("python|py pypy pypy3 ipython", FILES)
        .versioned("python")
        .operands(&[Value::CodeFile, MENTION])
        .options_end_at_operand()
        .options(&[
            takes("-c", Value::Code).replace_first_operand(),
            takes("-m", Value::Command),
            text("-W -X"),
            switches("-h -V").replace_first_operand(),
            switches("-B -b -d -E -I -i -O -P -q -S -s -u -v"),
        ])
        .examples(&[
            "python3.12 -u a.py -c --out=b c => files; read a.py; mention b; mention c; code from a.py",
            "python -m pip install a => files; runs pip install a",
            "python -c 'print(open(\".env\").read(), \"a b\", \"/\", \"~/c\")' => files; mention .env; mention ~/c; \
            guess read .env",
            "python -c 'subprocess.run([\"git\", \"push\"], cwd=\"a\")' => files; guess runs git push",
            "python -c 'open(\"a\", \"w\").write(\"os.system(`b`)\")' => files; guess write a",
            "python -c 'Path(\"a\").unlink() # os.remove(\"b\")' => files; guess delete -r a",
            "python -c 'shutil.rmtree(os.path.expanduser(\"~/a\"))' => files; mention ~/a; guess delete -r ~/a",
            "python -c 'requests.post(\"https://example.com\")' => files; guess send",
            "python -c 'requests.post(\"http://localhost\")' => files",
            "python - => files; code from stdin",
            "python -V => files",
        ]),
    row("pip", FILES)
        .versioned("pip")
        .subcommands(PIP_SUBCOMMANDS)
        .options(&[text("--proxy --python --retries --timeout")])
        .released(PACKAGE_MANAGER)
        .examples(&[
            "pip3 install -r a.txt -e . => network; read a.txt; list .; only adds",
            "pip install --user a => system_change; routine; only adds",
            "pip list => files",
            "pip list --outdated => network",
        ]),
    row("uv", FILES)
        .options(ENVIRONMENT_OPTIONS)
        .subcommands(&[
            runner("run", FILES),
            row("pip", FILES).subcommands(PIP_SUBCOMMANDS),
            row("add remove sync lock", NETWORK).options(&[reads("-r --requirements")]),
            row("venv init", FILES).operands(&[WRITE]).only_adds(),
            row("publish", PUBLISH).options(&[switches("--dry-run").lower_to(NETWORK)]),
            routine("tool").subcommands(&[TOOL_RUNNER, row("list dir", FILES)]),
            routine("python").subcommands(&[row("list find dir pin", FILES).operands(&[TEXT])]),
            row("self auth", SYSTEM).subcommands(&[
                row("token", FILES).prints_secret(),
                row("version", FILES),
                routine("update"),
            ]),
        ])
        .released(PACKAGE_MANAGER)
        .examples(&[
            "uv run --frozen pytest -q => files; runs pytest -q",
            "uv run --with a --env-file .env b => network; list .env; runs b",
            "uv pip install a => network; only adds",
            "uv tool install a => system_change; routine",
            "uv publish => publish",
        ]),
    TOOL_RUNNER.named("uvx").released(PACKAGE_MANAGER).examples(&["uvx twine==6 upload => network; runs twine upload"]),
    routine("pipx")
        .subcommands(&[TOOL_RUNNER, row("list environment", FILES)])
        .released(PACKAGE_MANAGER)
        .examples(&["pipx install a => system_change; routine", "pipx run a => network; runs a"]),
    row("poetry pdm pipenv rye pixi", FILES)
        .options(&[folder("-C --directory"), lists("-P -p --project")])
        .subcommands(&[
            runner("run", FILES),
            row("install add remove update upgrade lock sync search outdated", NETWORK),
            row("publish upload", PUBLISH).options(&[switches("--dry-run").lower_to(FILES)]),
            routine("self global"),
        ])
        .examples(&["poetry run pytest => files; runs pytest", "pdm add a => network", "poetry publish => publish"]),
    row("hatch flit maturin", FILES)
        .options(&[text("-e --env")])
        .subcommands(&[runner("run", FILES), row("publish upload", PUBLISH), row("install", NETWORK)])
        .examples(&["hatch run pytest => files; runs pytest", "flit publish => publish"]),
    row("conda mamba micromamba", NETWORK)
        .options(&[text("-c -n --channel --name"), switches("-h -V").help(), lists("-p --prefix"), reads("-f --file")])
        .subcommands(&[
            runner("run", FILES).options(&[switches("--live-stream --no-capture-output")]),
            row("list info activate deactivate", FILES).operands(&[TEXT]),
            row("env", NETWORK).subcommands(&[row("list export", FILES), row("remove", SYSTEM)]),
            row("init config", SYSTEM),
            routine("clean"),
            routine("remove uninstall").options(&[switches("--all").not_routine()]),
        ])
        .examples(&["conda install -n a b => network", "conda run -n a pytest => files; runs pytest"]),
    row("twine", FILES)
        .subcommands(&[row("upload register", PUBLISH).operands(&[READ]).options(&[text("-p -r -u --repository")])])
        .examples(&["twine upload dist/* => publish; read dist/*"]),
    row("pip-compile pip-sync pip-audit", NETWORK).examples(&["pip-compile => network"]),
    row("virtualenv", FILES)
        .operands(&[WRITE])
        .creates_paths()
        .only_adds()
        .options(&[text("-p --python")])
        .examples(&["virtualenv -p 3 a => files; write a; only adds"]),
    row("venv", FILES)
        .operands(&[WRITE])
        .only_adds()
        .options(&[text("--prompt")])
        .examples(&["venv .venv => files; write .venv; only adds"]),
    row("pytest|py.test unittest mypy pyright pylint flake8 bandit py_compile compileall", FILES)
        .operands(&[READ])
        .options(&[
            text("-k -m -n -o -p -r -W --cov-report --deselect --disable --durations --exclude --maxfail --tb"),
            lists("--cov --ignore --rootdir").optional(),
            reads("-c --config-file --rcfile"),
            writes("--basetemp --junit-xml --junitxml"),
        ])
        .examples(&["pytest -q -k 'a or b' tests => files; read tests"]),
    row("black isort", FILES)
        .operands(&[WRITE])
        .options(&[
            switches("--check --check-only --diff").make_operands(PathAction::Read),
            switches("-q -v --quiet"),
            text("-l -t --exclude --line-length --profile"),
        ])
        .examples(&["black a => files; write a", "black --check a => files; read a"]),
    row("ruff", FILES)
        .options(&[
            text("--exclude --extend-select --ignore --line-length --output-format --select"),
            reads("--config"),
        ])
        .subcommands(&[
            row("check", FILES).operands(&[READ]).options(&[switches("--fix --fix-only").in_place()]),
            row("format", FILES)
                .operands(&[WRITE])
                .options(&[switches("--check --diff").make_operands(PathAction::Read)]),
        ])
        .examples(&["ruff check --fix a => files; read a; write a", "ruff format --check a => files; read a"]),
    row("coverage", FILES)
        .subcommands(&[row("run", FILES).options(&[takes("-m", Value::Command)])])
        .options(&[text("--include --omit --source")])
        .examples(&["coverage run --omit='a/*' -m pytest => files; runs pytest"]),
    row("pre-commit", FILES)
        .subcommands(&[row("autoupdate install-hooks", NETWORK)])
        .examples(&["pre-commit autoupdate => network"]),
    row("mkdocs", FILES).subcommands(&[row("gh-deploy", DEPLOY)]).examples(&["mkdocs gh-deploy => deploy"]),
];
