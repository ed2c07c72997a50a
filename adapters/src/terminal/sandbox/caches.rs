//! Where package managers keep their downloads. Their settings and installed programs are not among these.

use std::{env, fs, path::PathBuf};

/// A folder, unless the variable moves it.
#[derive(Clone, Copy)]
struct Base {
    variable: &'static str,
    in_home: &'static str,
}

const fn base(variable: &'static str, in_home: &'static str) -> Base {
    Base { variable, in_home }
}

const HOME: Base = base("HOME", "");
const CARGO: Base = base("CARGO_HOME", ".cargo");
const XDG_CACHE: Base = base("XDG_CACHE_HOME", ".cache");
const CACHE: Base = if cfg!(target_os = "macos") { base("", "Library/Caches") } else { XDG_CACHE };
const DATA: Base = if cfg!(target_os = "macos") { base("", "Library") } else { base("XDG_DATA_HOME", ".local/share") };

/// The programs that need each cache to exist, and where it is.
const CACHES: &[(&str, Base, &str)] = &[
    ("npm npx", base("npm_config_cache", ".npm"), ""),
    ("npm pnpm yarn", CACHE, "node-gyp"),
    ("corepack pnpm pnpx yarn", XDG_CACHE, "node/corepack"),
    ("pnpm pnpx", CACHE, "pnpm"),
    ("pnpm pnpx", DATA, "pnpm/store"),
    ("yarn", CACHE, "yarn"),
    ("yarn", HOME, ".yarn/berry"),
    ("bun bunx", HOME, ".bun/install/cache"),
    ("deno", CACHE, "deno"),
    ("pip pip3", CACHE, "pip"),
    ("uv uvx", XDG_CACHE, "uv"),
    ("poetry", CACHE, "pypoetry"),
    ("cargo", CARGO, "registry"),
    ("cargo", CARGO, "git"),
    // Lock files, which cargo does without if it cannot make them.
    ("", CARGO, ".package-cache"),
    ("", CARGO, ".package-cache-mutate"),
    ("go", base("GOPATH", "go"), "pkg"),
    ("go", CACHE, "go-build"),
    ("gem bundle", XDG_CACHE, "gem"),
    ("composer", CACHE, "composer"),
    ("mvn", HOME, ".m2/repository"),
    ("gradle gradlew", base("GRADLE_USER_HOME", ".gradle"), "caches"),
];

/// Creates those that `program` needs, as it cannot itself. Only MELRA's own value of a variable in `inherited` moves
/// a cache: a request's would let the agent choose what is writable.
pub(super) fn find(program: &str, inherited: &[String]) -> Vec<PathBuf> {
    let home = env::home_dir();
    let locate = |&(programs, Base { variable, in_home }, below): &(&str, Base, &str)| {
        let moved = inherited.iter().any(|name| name == variable).then(|| env::var_os(variable)).flatten();
        let base = moved.map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(in_home)));
        let cache = base.filter(|base| base.is_absolute())?.join(below);
        if programs.split_ascii_whitespace().any(|user| user == program) {
            // If this fails, so will the program, and it will say why.
            let _ = fs::create_dir_all(&cache);
        }
        Some(cache)
    };
    CACHES.iter().filter_map(locate).collect()
}
