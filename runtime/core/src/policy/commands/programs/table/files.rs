//! Programs that list, copy, change, pack and delete files.

use crate::policy::commands::{
    PathAction,
    programs::{
        readers::{archives, copying, find},
        row::*,
    },
};

const TARGET_FOLDER: OptionRow = text("-t --target-directory");
const SUFFIX: OptionRow = text("-S --suffix");

pub(super) const ROWS: &[Row] = &[
    read_only("ls", &[LIST])
        .options(&[text("-I -T -w --hide --ignore --sort --time-style"), switches("-R --recursive").recursive()])
        .released(ALWAYS_READ)
        .examples(&["ls -la ~/.ssh => read; list ~/.ssh"]),
    read_only("pwd where", &[TEXT]).released(ALWAYS_READ).examples(&["pwd -P => read"]),
    read_only("stat", &[LIST]).options(&[text("-c --format --printf")]).examples(&["stat -c %s a => read; list a"]),
    read_only("du df", &[LIST])
        .options(&[reads("-X --exclude-from --files0-from"), text("-B -d -t --block-size --exclude --max-depth")])
        .examples(&["du -sh -d 1 a => read; list a"]),
    read_only("realpath readlink namei lsattr getfacl", &[LIST]).examples(&["readlink -f a => read; list a"]),
    checked_read("file", &[LIST])
        .options(&[
            reads("-f --files-from"),
            switches("-b -h -i -k -L -s --brief --dereference --mime --mime-encoding --mime-type"),
        ])
        .examples(&["file -b a => read; list a", "file -C => files"]),
    checked_read("tree", &[LIST])
        .options(&[
            writes("-o"),
            text("-I -L -P --charset --filelimit --sort"),
            switches("-a -C -D -d -F -f -h -i -J -l -n -p -r -s -t -u --dirsfirst --du --gitignore --noreport --prune"),
        ])
        .examples(&["tree -L 2 -I target src => read; list src", "tree -o a => files; write a"]),
    read_only("find", &[TEXT]).single_dash_options().reader(find::read_find).examples(&[
        "find src -type f -name -delete => read; list -r src",
        "find . -name '*.pyc' -delete => files; list -r .; delete **/*.pyc",
        "find a ! -name b -delete => files; list -r a; delete -r a",
        "find a -name b -o -empty -delete => files; list -r a; delete -r a",
        "find a ( -name b -o -name c ) -delete => files; list -r a; delete a/**/b; delete a/**/c",
        "find a -name x -prune -o -name b -delete => files; list -r a; delete a/**/b",
        "find a -iname b.1 -delete => files; list -r a; delete a/**/[bB].1",
        "find a -delete -name b => files; list -r a; delete -r a",
        "find src -name '*.rs' -exec grep -l a {} + => read; list -r src; runs grep -l a src/**/*.rs",
        "find -L a -exec mv {} {}.b ; -fprint c => files; list -r a; write c; runs mv a/**/* a/**/*.b",
        "find -x a -delete => files; list -r a; delete -r a",
        "find . -new-action => files; list -r .",
        "find $folder => files; list -r *",
    ]),
    checked_read("fd|fdfind", &[TEXT, LIST])
        .recursive()
        .reader(find::read_fd)
        .options(&[
            takes("-x -X --exec --exec-batch", Value::Command),
            folder("--base-directory"),
            lists("--search-path --ignore-file"),
            text(
                "-c -d -E -e -j -S -t --changed-before --changed-within --color --exclude --extension --max-depth \
                --max-results --min-depth --size --type",
            ),
            switches(
                "-0 -1 -a -F -g -H -I -i -L -p -s -u --absolute-path --fixed-strings --follow --full-path --glob \
                --hidden --ignore-case --no-ignore --print0 --unrestricted",
            ),
        ])
        .examples(&["fd -e py a src => read; list -r src", "fd -e o -x rm => read; runs rm ./**/*.o"]),
    file_tool("rm", &[DELETE])
        .abbreviations()
        .options(&[switches("-r -R --recursive").recursive(), switches("-d -f -I -i -v --dir --force --verbose")])
        .examples(&["rm -rf a ../b => files; delete -r a; delete -r ../b", "rm -- -r => files; delete -r"]),
    file_tool("rmdir unlink", &[DELETE]).examples(&["rmdir a => files; delete a"]),
    file_tool("trash trash-put rimraf", &[DELETE]).recursive().examples(&["rimraf dist => files; delete -r dist"]),
    file_tool("shred", &[DELETE]).options(&[text("-n -s")]).examples(&["shred -n 1 a => files; delete a"]),
    file_tool("cp", &[TEXT])
        .creates_paths()
        .abbreviations()
        .reader(copying::read_copy)
        .options(&[TARGET_FOLDER, SUFFIX, switches("-a -r -R --archive --recursive").recursive()])
        .examples(&[
            "cp a b.txt => files; read a; write b.txt",
            "cp a.json .claude => files; read a.json; write .claude; write .claude/a.json",
            "cp -r a b/c d/ => files; read -r a; read -r b/c; write -r d/a; write -r d/c",
            "cp -t d a => files; read a; write d/a",
            "cp /a/.env . => files; read /a/.env; write .env",
        ]),
    file_tool("install", &[TEXT])
        .creates_paths()
        .reader(copying::read_install)
        .options(&[TARGET_FOLDER, SUFFIX, text("-g -m -o --group --mode --owner"), helper("--strip-program")])
        .examples(&[
            "install -m 755 a /bin/ => files; read a; write /bin/a",
            "install -d a b => files; write a; write b",
        ]),
    file_tool("mv", &[TEXT])
        .creates_paths()
        .abbreviations()
        .reader(copying::read_move)
        .options(&[TARGET_FOLDER, SUFFIX])
        .examples(&["mv a b.txt => files; read -r a; delete -r a; write -r b.txt"]),
    file_tool("ln", &[TEXT]).creates_paths().reader(copying::read_link).options(&[TARGET_FOLDER, SUFFIX]).examples(&[
        "ln -sf ../a b.txt => files; list ../a; write b.txt",
        "ln -s /a/b => files; list /a/b; write b",
        "ln .env b.txt => files; read .env; write b.txt",
    ]),
    file_tool("link", &[READ, WRITE]).examples(&["link a b => files; read a; write b"]),
    file_tool("mkdir", &[WRITE])
        .only_adds()
        .creates_paths()
        .options(&[text("-m --mode")])
        .examples(&["mkdir -p -m 700 a => files; write a; only adds"]),
    file_tool("touch", &[WRITE])
        .creates_paths()
        .options(&[text("-d -t --date"), lists("-r --reference")])
        .examples(&["touch -d yesterday a => files; write a"]),
    file_tool("tee", &[WRITE]).creates_paths().examples(&["tee -a a /dev/null => files; write a"]),
    file_tool("truncate fallocate mkfifo sponge dos2unix unix2dos", &[WRITE])
        .options(&[text("-l -m -s --length --size"), lists("-r --reference")])
        .examples(&["truncate -s 0 a => files; write a"]),
    file_tool("mktemp", &[TEXT])
        .options(&[writes("-p"), writes("--tmpdir").optional()])
        .examples(&["mktemp -d => files"]),
    file_tool("chmod chown chgrp", &[TEXT, WRITE])
        .abbreviations()
        .options(&[
            switches("-R --recursive").recursive(),
            lists("--reference").replace_first_operand(),
            // These are modes, as in `chmod -x`.
            switches("-r -s -t -w -X -x").replace_first_operand(),
        ])
        .examples(&[
            "chmod +x *.sh => files; write *.sh",
            "chmod -x a => files; write a",
            "chown -R me a => files; write -r a",
        ]),
    file_tool("split", &[READ, WRITE])
        .options(&[text("-a -b -C -l -n -t --bytes --lines --number"), helper("--filter")])
        .examples(&["split -l 10 a b => files; read a; write b"]),
    file_tool("patch", &[WRITE, READ])
        .options(&[
            reads("-i --input"),
            writes("-o -r --output --reject-file"),
            folder("-d --directory"),
            text("-F -p"),
        ])
        .examples(&["patch -p 1 -i a.diff => files; read a.diff"]),
    file_tool("dd", &[TEXT]).reader(copying::read_dd).examples(&[
        "dd if=a of=b bs=1M => files; read a; write b",
        "dd if=a of=/dev/sda => system_change; read a; write /dev/sda",
    ]),
    file_tool("tar|gtar|bsdtar", &[TEXT])
        .abbreviations()
        .reader(archives::read_tar)
        .options(&[
            switches("--append --checkpoint --concatenate --create --delete --extract --get --list --update"),
            text("--checkpoint-action"),
            text(
                "-b -C -f -H --directory --exclude --file --format --group --mode --mtime --owner --strip-components \
                --transform",
            ),
            reads("-T -X --exclude-from --files-from"),
            writes("-g --index-file --listed-incremental"),
            helper("-F -I --info-script --new-volume-script --rsh-command --to-command --use-compress-program"),
        ])
        .examples(&[
            "tar czf a.tgz src => files; write a.tgz; read -r src",
            "tar -cf a.tar -C ~ .ssh => files; write a.tar; read -r ~/.ssh",
            "tar -xzf a.tgz -C /opt => files; read a.tgz; write /opt",
            "tar tf a.tar => files; read a.tar",
            "tar xf a.tar .git/hooks => files; read a.tar; write -r .git/hooks",
            "tar -cf host:a b => send; read -r b; host host",
            "tar -xf a --checkpoint-action=exec=b => files; read a; write .; script b; redefined",
        ]),
    file_tool("zip", &[WRITE, READ])
        .options(&[switches("-r -R --recurse-paths").recursive(), text("-i -P -x"), helper("-TT --unzip-command")])
        .examples(&["zip -r a.zip src -x b => files; write -r a.zip; read -r src"]),
    file_tool("unzip", &[READ, TEXT])
        .options(&[writes("-d"), text("-P -x")])
        .examples(&["unzip -q a.zip -d b => files; write b; read a.zip"]),
    file_tool("gzip gunzip bzip2 bunzip2 xz unxz zstd unzstd lz4 pigz", &[READ])
        .reader(archives::read_compressor)
        .options(&[switches("-r --recursive").recursive(), writes("-o"), text("-S -T --suffix --threads")])
        .examples(&["gzip a => files; read a; write a", "gzip -dc a.gz => files; read a.gz"]),
    row("ed ex vi vim nvim nano", FILES)
        .reader(copying::guess_edited_files)
        .examples(&["ed a => files; mention a; guess write a"]),
    row("ssh-keygen", FILES)
        .options(&[takes("-f", MENTION)])
        .reader(copying::guess_written_key)
        .examples(&["ssh-keygen -f a => files; mention a; guess write a", "ssh-keygen -lf a => files; mention a"]),
    row("7z 7za 7zz", FILES).options(&[writes("-o")]).examples(&["7z x -oa => files; write a; mention x"]),
    row("rename prename", FILES)
        .operands(&[TEXT, WRITE])
        .options(&[switches("-n --no-act").make_operands(PathAction::List)])
        .examples(&["rename s/a/b/ c => files; write c"]),
];
