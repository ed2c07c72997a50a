//! Shells, and the programs that start another command.

use crate::policy::commands::programs::{readers::wrappers, row::*};

pub(super) const ROWS: &[Row] = &[
    read_only(
        "sh ash bash bash-static rbash dash ksh ksh93 rksh93 mksh mksh-static lksh rlksh rmksh oksh pdksh zsh \
        zsh-static rzsh yash",
        &[TEXT],
    )
    .options_end_at_operand()
    .reader(wrappers::read_shell)
    .options(&[
        text("-O -o"),
        reads("--init-file --rcfile").raise_to(FILES),
        switches("-i").raise_to(FILES),
        switches("-a -C -c -E -e -f -l -n -s -u -v -x --help --login --noprofile --norc --posix --version"),
    ])
    .released(Released::Shell)
    .examples(&[
        "bash -lc 'git push' => read; script git push",
        "bash -euo pipefail -c a name .env => read; mention .env; script a",
        "bash +x -c a => read; script a",
        "sh a.sh b => files; read a.sh; mention b; code from a.sh",
        "sh -s -- a => files; mention a; code from stdin",
        "bash => files; code from stdin",
        "bash -n a.sh => read; read a.sh",
    ]),
    // The code of these shells is read as if it were bash, which finds the commands in a simple script.
    row("csh bsd-csh tcsh fish elvish nu xonsh powershell powershell_ise pwsh pwsh-lts pwsh-preview", FILES)
        .operands(&[Value::CodeFile, MENTION])
        .options(&[takes("-c --command -Command", Value::Script).replace_first_operand()])
        .released(Released::NeverAllowed)
        .examples(&["fish -c 'git push' => files; script git push"]),
    row("cmd wsl osascript wscript cscript mshta", SYSTEM)
        .released(Released::NeverAllowed)
        .examples(&["osascript -e a => system_change"]),
    wrapper("busybox toybox").released(Released::NeverAllowed).examples(&["busybox rm a => read; runs rm a"]),
    runner("sudo sudo-rs doas pkexec run0 systemd-run pfexec runas gsudo", SYSTEM)
        .options(&[
            text("-C -g -h -p -R -r -T -t -U -u --group --host --prompt --property --unit --user"),
            folder("-D --chdir"),
            switches("-A -b -E -H -i -k -n -P -S -s --login --non-interactive --preserve-env --shell"),
        ])
        .released(Released::NeverAllowed)
        .examples(&["sudo -u me A=1 rm -r a => system_change; runs rm -r a with A", "sudo -i => system_change"]),
    row("su su-rs runuser ksu", SYSTEM)
        .operands(&[TEXT])
        .options(&[takes("-c --command", Value::Script), text("-G -g -s -u --group --shell --user")])
        .reader(wrappers::read_command_after_separator)
        .released(Released::NeverAllowed)
        .examples(&[
            "su me -c 'rm a' => system_change; script rm a",
            "runuser -u me -- rm a => system_change; runs rm a",
        ]),
    row("sudoedit", SYSTEM)
        .operands(&[WRITE])
        .released(Released::NeverAllowed)
        .examples(&["sudoedit /etc/hosts => system_change; write /etc/hosts"]),
    wrapper("env")
        .reader(wrappers::read_env)
        .options(&[
            text("-a -S -u --argv0 --split-string --unset"),
            folder("-C --chdir"),
            switches("- -0 -i -v --ignore-environment --null"),
        ])
        .examples(&[
            "env -i A=1 B=$b git push => read; runs git push with A with B",
            "env - git push => read; runs git push",
            "env -C a ls => read; list a; runs ls in a",
            "env -S 'git push' a => read; script git push a",
            "env --new a git push => files; runs a git push; runs git push",
            "env => read",
        ]),
    wrapper("time")
        .options(&[writes("-o --output"), text("-f --format"), switches("-a -l -p -q -v --portability --verbose")])
        .examples(&["/usr/bin/time -v make => read; runs make"]),
    wrapper("timeout|gtimeout")
        .operands(&[TEXT, Value::Command])
        .options(&[text("-k -s --kill-after --signal"), switches("-v --foreground --preserve-status --verbose")])
        .examples(&["timeout --sig KILL 60 git push -f => read; runs git push -f"]),
    wrapper("nice ionice")
        .options(&[text("-c -n --adjustment --class"), switches("-0 -1 -2 -3 -4 -5 -6 -7 -8 -9 -t")])
        .examples(&["nice -n 5 make => read; runs make", "nice -10 make => read; runs make"]),
    wrapper("nohup setsid chronic unbuffer caffeinate")
        .options(&[switches("-c -f -w --fork --wait")])
        .examples(&["nohup npm start => read; runs npm start"]),
    wrapper("stdbuf")
        .options(&[text("-e -i -o --error --input --output")])
        .examples(&["stdbuf -oL make => read; runs make"]),
    wrapper("taskset chrt")
        .operands(&[TEXT, Value::Command])
        .options(&[switches("-b -c -f -i -r --cpu-list"), switches("-p --pid").raise_to(SYSTEM)])
        .examples(&["taskset -c 0 make => read; runs make"]),
    checked_read("watch", &[TEXT])
        .options_end_at_operand()
        .reader(wrappers::read_joined_script)
        .options(&[text("-n --interval"), switches("-b -c -d -e -g -t -x --color --differences --exec --no-title")])
        .examples(&["watch -n 1 git push -f => read; script git push -f"]),
    file_tool("flock", &[LIST, Value::Command])
        .options(&[
            takes("-c --command", Value::Script),
            text("-E -w --timeout"),
            switches("-e -F -n -o -s -u -x --close --exclusive --nonblock --shared"),
        ])
        .examples(&["flock -n a git push => files; list a; runs git push", "flock a -c b => files; list a; script b"]),
    wrapper("xargs")
        .reader(wrappers::read_xargs)
        .options(&[
            reads("-a --arg-file"),
            text("-d -E -I -J -L -n -P -s --delimiter --max-args --max-chars --max-procs"),
            text("-e -i -l --eof --max-lines --replace").optional(),
            switches("-0 -o -p -r -t -x --exit --no-run-if-empty --null --verbose"),
        ])
        .examples(&[
            "xargs -0 -n1 rm -f => read; runs rm -f *",
            "xargs -I % cp % out/%.b => read; runs cp * out/*.b",
            "xargs => read",
        ]),
    runner("parallel", FILES)
        .reader(wrappers::read_parallel)
        .options(&[
            text("-j -N -n -P --halt --jobs"),
            reads("-a --arg-file"),
            takes("-S --sshlogin", Value::Host).raise_to(SEND),
            switches("-0 -k -m -X --bar --keep-order"),
        ])
        .examples(&[
            "parallel -j4 git push ::: a b => files; runs git push *",
            "parallel 'a; b' => files; script a; b",
        ]),
    runner("strace ltrace valgrind xvfb-run entr unshare prlimit   fakeroot", FILES)
        .options(&[writes("-o --output"), text("-e -s"), switches("-a -c -f -r")])
        .examples(&["strace -f -o log git push => files; write log; runs git push"]),
    row("chroot nsenter", SYSTEM)
        .operands(&[LIST, Value::Command])
        .examples(&["chroot a ls => system_change; list a; runs ls"]),
    row("script", FILES)
        .operands(&[WRITE])
        .options(&[takes("-c --command", Value::Script)])
        .examples(&["script -qc 'git push' /dev/null => files; script git push"]),
    row("hyperfine concurrently", FILES)
        .operands(&[Value::Script])
        .options(&[takes("-p --cleanup --prepare --setup", Value::Script), text("-n -r -w --names --runs --warmup")])
        .examples(&["hyperfine -w 3 'make a' => files; script make a"]),
    runner("cross-env dotenv", FILES)
        .options(&[lists("-e -f --file"), text("-c -v")])
        .subcommands(&[runner("run", FILES), row("get list", FILES).operands(&[TEXT]).prints_secret()])
        .examples(&["dotenv -e .env -- git push => files; list .env; runs git push", "dotenv list => files; secret"]),
    routine("tmux screen pm2")
        .reader(wrappers::guess_command)
        .subcommands(&[
            row("ls list* status logs capture-pane has-session", FILES).operands(&[TEXT]),
            row("kill-server kill startup unstartup deploy publish", SYSTEM),
        ])
        .examples(&[
            "tmux send-keys -t a 'git push' Enter => system_change; routine; guess script git push",
            "screen -dmS http npm start => system_change; routine; guess runs npm start",
            "tmux kill-server => system_change",
        ]),
    row(
        "nix nix-shell devbox devenv nvm fnm volta dotenvx aws-vault envchain nodemon \
        watchexec retry proxychains proxychains4 torsocks firejail bwrap faketime ssh-agent dbus-run-session",
        FILES,
    )
    .reader(wrappers::guess_command)
    .examples(&[
        "nix develop -c git push => files; mention develop; mention git; mention push; guess runs git push",
        "nix-shell -p a --run 'b c' => files; mention a; mention b c; guess script b c",
    ]),
    row("doppler infisical chamber", FILES)
        .reader(wrappers::guess_command)
        .subcommands(&[row("secrets export read env", FILES).prints_secret()])
        .examples(&["doppler secrets => files; secret"]),
    row("mise", FILES)
        .subcommands(&[
            row("exec|x", FILES).operands(&[TEXT]).reader(wrappers::read_command_after_separator),
            row("run|r", FILES).operands(&[Value::Task]),
            routine("install|i use|u uninstall upgrade self-update"),
            row("trust", SYSTEM),
        ])
        .examples(&["mise exec node@22 -- npm publish => files; runs npm publish"]),
    row("direnv", FILES)
        .subcommands(&[row("exec", FILES).operands(&[LIST, Value::Command]), row("allow permit grant", SYSTEM)])
        .examples(&["direnv exec . git push => files; list .; runs git push"]),
];
