//! Programs that print, search, compare and transform text.

use crate::policy::commands::{
    PathAction, grep,
    programs::{
        readers::{awk, search, sed},
        row::*,
    },
    released_reads, ripgrep,
};

const GREP: Row = read_only("grep", &[TEXT]).abbreviations().reader(search::read_grep).options(&[
    text("-e --regexp").replace_first_operand(),
    reads("-f --file").replace_first_operand(),
    reads("--exclude-from"),
    switches("-r -R --recursive --dereference-recursive").recursive(),
    switches("--binary"),
    text(
        "-A -B -C -D -d -m --after-context --before-context --binary-files --context --devices --directories \
        --exclude --exclude-dir --group-separator --include --label --max-count",
    ),
]);

pub(super) const ROWS: &[Row] = &[
    read_only("cat", &[READ]).released(ALWAYS_READ).examples(&[
        "cat -n a - *.py $b => read; read a; read *.py; read *",
        "/usr/bin/cat a => read; read a",
        "./cat a => files; read a",
    ]),
    read_only("head tail", &[READ])
        .options(&[text("-c -n -s --bytes --lines --pid --sleep-interval")])
        .released(ALWAYS_READ)
        .examples(&["head -n 5 a => read; read a", "tail -20 a => read; read a"]),
    read_only("wc", &[READ])
        .options(&[reads("--files0-from")])
        .released(Released::ReadIf(released_reads::wc))
        .examples(&["wc -l $file => read; read *"]),
    GREP.released(Released::Search(grep::paths_if_read_only)).examples(&[
        "grep -n .env a => read; read a",
        "grep -rn -A 3 a => read; read -r .",
        "grep -e a -f b c => read; read b; read c",
        "grep -r --include=*.py a src => read; read src; read -r src/**/*.py",
        "grep -d recurse a b => read; read -r b",
        "grep $pattern => read",
    ]),
    GREP.named("egrep fgrep").released(Released::Search(|_| None)).examples(&["egrep a b => read; read b"]),
    read_only("rg", &[TEXT])
        .reader(search::read_ripgrep)
        .options(&[
            text("-e --regexp").replace_first_operand(),
            reads("-f --file").replace_first_operand(),
            switches("--files --type-list").replace_first_operand(),
            lists("--ignore-file"),
            helper("--pre --hostname-bin"),
            text(
                "-A -B -C -d -E -g -j -M -m -r -T -t --after-context --before-context --color --colors --context \
                --context-separator --encoding --engine --glob --iglob --max-columns --max-count --max-depth \
                --max-filesize --pre-glob --replace --sort --sortr --threads --type --type-add --type-not",
            ),
        ])
        .released(Released::Search(ripgrep::paths_if_read_only))
        .examples(&[
            "rg -n a => read; read -r .",
            "rg -t py a src => read; read -r src",
            "rg -g '*.rs' a => read; read .; read -r **/*.rs",
            "rg --files src => read; list -r src",
            "rg -e -- $option => files; read -r *",
            "rg $pattern a => files; read -r a",
            "rg --pre ./x a b => files; read -r b; script ./x; redefined",
        ]),
    checked_read("sed|gsed", &[TEXT])
        .abbreviations()
        .reader(sed::read)
        .options(&[
            text("-e --expression").replace_first_operand(),
            reads("-f --file").replace_first_operand(),
            text("-i --in-place").optional().in_place(),
            text("-l --line-length"),
            switches(
                "-E -n -r -s -u -z --debug --help --null-data --posix --quiet --regexp-extended --sandbox --separate \
                --silent --unbuffered --version",
            ),
        ])
        .examples(&[
            "sed -n '1,5p;/w x/,$p' a => read; read a",
            "sed -E -e 's|[|]/w|b|g' -e '/[/]/!{y/a/b/;d}' a => read; read a",
            "sed -i.bak 's/git push/b/' a => files; read a; write a",
            "sed -i '' s/a/b/ c => files; read c; write c",
            "sed 's/a/b/w out' a => files; read a; write out",
            "sed '1r .env' a => read; read a; read .env",
            "sed '1e git push' a => files; read a; script git push",
            "sed s/a/b/e c => files; read c",
            "sed -n 1,$last a => files; read a",
        ]),
    checked_read("awk|gawk|mawk|nawk", &[TEXT])
        .options_end_at_operand()
        .reader(awk::read)
        .options(&[
            text("-e --source").replace_first_operand(),
            reads("-f --file").replace_first_operand(),
            text("-F -v --assign --field-separator"),
            text("-i --include").in_place(),
        ])
        .examples(&[
            "awk -F, '$3 > 5 || /a|b/ {print $1 \">\" ($2 > 1)}' n=1 a => read; read a",
            "awk '{print > \"out\"}' a => files; read a; write out",
            "awk '{print | \"sh\"}' a => files; read a; script sh",
            "awk 'BEGIN {system(\"git push\")}' => files; script git push",
            "awk 'BEGIN {getline line < \".env\"}' => files; read .env",
            "awk -i inplace 1 a => files; read a; write a",
        ]),
    checked_read("sort", &[READ])
        .options(&[
            writes("-o --output -T --temporary-directory"),
            reads("--files0-from --random-source"),
            helper("--compress-program"),
            text("-k -S -t --buffer-size --field-separator --key --parallel --sort"),
            switches(
                "-b -C -c -d -f -g -h -i -M -m -n -R -r -s -u -V -z --check --general-numeric-sort \
                --human-numeric-sort --ignore-case --numeric-sort --reverse --stable --unique --version-sort \
                --zero-terminated",
            ),
        ])
        .examples(&[
            "sort -rn -k2 a => read; read a",
            "sort -uo b a => files; write b; read a",
            "sort --out=b => files; mention b",
        ]),
    checked_read("uniq", &[READ, WRITE])
        .reader(search::read_input_and_output)
        .options(&[
            text("-f -s -w --check-chars --skip-chars --skip-fields"),
            switches("-c -D -d -i -u -z --all-repeated --count --group --ignore-case --repeated --unique"),
        ])
        .examples(&["uniq -c => read", "uniq a b => files; read a; write b", "uniq *.txt => files; read *.txt"]),
    checked_read("xxd", &[READ, WRITE])
        .reader(search::read_input_and_output)
        .options(&[text("-c -g -l -n -o -s -cols -len"), switches("-a -b -C -E -e -i -p -r -u -plain -ps")])
        .examples(&["xxd -l 16 a => read; read a", "xxd -r a b => files; read a; write b"]),
    checked_read("shuf", &[READ])
        .options(&[
            writes("-o --output"),
            text("-i -n --head-count --input-range"),
            switches("-e --echo").make_operands(PathAction::List),
            switches("-r -z"),
        ])
        .examples(&["shuf -n 1 a => read; read a"]),
    checked_read("base64 base32", &[READ])
        .options(&[writes("-o --output"), text("-w --wrap"), switches("-D -d -i --decode --ignore-garbage")])
        .examples(&["base64 -w0 ~/.ssh/key => read; read ~/.ssh/key"]),
    checked_read("iconv", &[READ])
        .options(&[writes("-o --output"), text("-f -t --from-code --to-code"), switches("-c -l -s")])
        .examples(&["iconv -f latin1 -t utf8 a -o b => files; write b; read a"]),
    read_only("cut", &[READ])
        .options(&[text("-b -c -d -f --bytes --characters --delimiter --fields --output-delimiter")])
        .examples(&["cut -d / -f 1 a => read; read a"]),
    read_only("paste", &[READ]).options(&[text("-d --delimiters")]).examples(&["paste -sd , a => read; read a"]),
    read_only("join", &[READ])
        .options(&[text("-1 -2 -a -e -j -o -t -v")])
        .examples(&["join -t , a b => read; read a; read b"]),
    read_only("nl", &[READ]).options(&[text("-b -d -f -h -i -l -n -s -v -w")]).examples(&["nl -b a c => read; read c"]),
    read_only("od", &[READ]).options(&[text("-A -j -N -t")]).examples(&["od -A n a => read; read a"]),
    read_only("column", &[READ]).options(&[text("-c -N -o -s")]).examples(&["column -t -s , a => read; read a"]),
    read_only("fold fmt", &[READ]).options(&[text("-w --width")]).examples(&["fold -w 80 a => read; read a"]),
    read_only("hexdump strings", &[READ]).options(&[text("-e -n")]).examples(&["hexdump -n 8 a => read; read a"]),
    read_only("tac rev comm expand unexpand pr tsort zcat bzcat xzcat readelf", &[READ])
        .examples(&["comm -12 a b => read; read a; read b"]),
    read_only("md5sum sha1sum sha224sum sha256sum sha384sum sha512sum b2sum cksum shasum sum", &[READ])
        .options(&[text("-a --algorithm")])
        .examples(&["shasum -a 256 a => read; read a"]),
    read_only("cmp", &[READ])
        .options(&[text("-i -n --bytes --ignore-initial")])
        .examples(&["cmp -s a b => read; read a; read b"]),
    read_only("diff", &[READ])
        .options(&[
            switches("-r --recursive").recursive(),
            // This passes the output through `pr`.
            switches("-l --paginate").raise_to(FILES),
            reads("-X --exclude-from --from-file --to-file"),
            text("-C -D -F -I -L -S -U -W -x --exclude --ignore-matching-lines --label --width"),
            text("--line-format --new-line-format --old-line-format --unchanged-line-format"),
        ])
        .examples(&["diff -ru -x .git a b => read; read -r a; read -r b", "diff - a => read; read a"]),
    row("diff3 sdiff", FILES)
        .operands(&[READ])
        .options(&[writes("-o --output"), helper("--diff-program"), text("-L -w --label --width")])
        .examples(&["sdiff -o c a b => files; write c; read a; read b"]),
    read_only("jq", &[TEXT]).reader(search::read_jq).examples(&[
        "jq -r .env a.json => read; read a.json",
        "jq --arg a .env --indent 2 . b => read; read b",
        "jq -n --rawfile a .env '$a' --args b => read; read .env",
        "jq -f a b => read; read a; read b",
    ]),
    row("yq", FILES)
        .operands(&[TEXT, READ])
        .runs_no_code()
        .reader(search::read_yq)
        .options(&[switches("-i --inplace --in-place").in_place(), text("-I -o -p --indent --output-format")])
        .examples(&["yq -i '.a = 1' b.yml => files; read b.yml; write b.yml", "yq a.yml => files; read a.yml"]),
    row("less more bat|batcat nm objdump", FILES).operands(&[READ]).examples(&["less .env => files; read .env"]),
    row("ag ack zgrep", FILES).operands(&[TEXT, READ]).recursive().examples(&["ag a b => files; read -r b"]),
    read_only("echo printf tr seq yes expr basename dirname sleep true false factor numfmt cal", &[TEXT])
        .single_dash_options()
        .examples(&["echo .env --a=b $c => read", "tr -d / => read"]),
    read_only("test [", &[TEXT])
        .single_dash_options()
        .reader(search::read_test)
        .examples(&["test -f .env => read; list .env", "[ $a = /etc ] => read"]),
    read_only("findstr", &[TEXT, READ])
        .released(Released::ReadIf(released_reads::findstr))
        .examples(&["findstr a b => read; read b"]),
];
