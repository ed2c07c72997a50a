//! Lists where package managers keep their downloads, so that a sandboxed command may write there.
//!
//! Their settings and installed programs are not among these paths.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

/// A folder that holds caches.
#[derive(Clone, Copy)]
struct BaseFolder {
    /// The environment variable that moves the folder, or an empty string if none does.
    variable: &'static str,
    /// Where the folder is otherwise, relative to the user's home.
    default_in_home: &'static str,
}

/// One cache of a package manager.
struct Cache {
    /// The programs that need the cache to exist, separated by spaces.
    programs: &'static str,
    base: BaseFolder,
    /// The cache's path, relative to `base`.
    subpath: &'static str,
}

const fn base(variable: &'static str, default_in_home: &'static str) -> BaseFolder {
    BaseFolder { variable, default_in_home }
}

const fn cache(programs: &'static str, base: BaseFolder, subpath: &'static str) -> Cache {
    Cache { programs, base, subpath }
}

const HOME: BaseFolder = base("HOME", "");
const CARGO_HOME: BaseFolder = base("CARGO_HOME", ".cargo");
const XDG_CACHE: BaseFolder = base("XDG_CACHE_HOME", ".cache");
/// The system's usual folder for a user's caches.
const USER_CACHE: BaseFolder = if cfg!(target_os = "macos") { base("", "Library/Caches") } else { XDG_CACHE };
/// The system's usual folder for a user's application data.
const USER_DATA: BaseFolder =
    if cfg!(target_os = "macos") { base("", "Library") } else { base("XDG_DATA_HOME", ".local/share") };

const CACHES: &[Cache] = &[
    cache("npm npx", base("npm_config_cache", ".npm"), ""),
    cache("npm pnpm yarn", USER_CACHE, "node-gyp"),
    cache("corepack pnpm pnpx yarn", XDG_CACHE, "node/corepack"),
    cache("pnpm pnpx", USER_CACHE, "pnpm"),
    cache("pnpm pnpx", USER_DATA, "pnpm/store"),
    cache("yarn", USER_CACHE, "yarn"),
    cache("yarn", HOME, ".yarn/berry"),
    cache("bun bunx", HOME, ".bun/install/cache"),
    cache("deno", USER_CACHE, "deno"),
    cache("pip pip3", USER_CACHE, "pip"),
    cache("uv uvx", XDG_CACHE, "uv"),
    cache("poetry", USER_CACHE, "pypoetry"),
    cache("cargo", CARGO_HOME, "registry"),
    cache("cargo", CARGO_HOME, "git"),
    // These two are lock files. They are never created here, because cargo does without them if it has to.
    cache("", CARGO_HOME, ".package-cache"),
    cache("", CARGO_HOME, ".package-cache-mutate"),
    cache("go", base("GOPATH", "go"), "pkg"),
    cache("go", USER_CACHE, "go-build"),
    cache("gem bundle", XDG_CACHE, "gem"),
    cache("composer", USER_CACHE, "composer"),
    cache("mvn", HOME, ".m2/repository"),
    cache("gradle gradlew", base("GRADLE_USER_HOME", ".gradle"), "caches"),
];

/// Returns the path of every known cache, and creates those that `programs` need, as they cannot in the sandbox.
///
/// A variable moves a cache only if it is in `inherited_variables`, and only by its value in MELRA's own environment.
/// A value from a request would let the agent choose what is writable.
pub(super) fn prepare(programs: &[String], inherited_variables: &[String]) -> Vec<PathBuf> {
    let home = env::home_dir();
    let mut paths = Vec::new();
    for cache in CACHES {
        let Some(base) = cache.base.locate(home.as_deref(), inherited_variables) else { continue };
        let path = base.join(cache.subpath);
        if cache.programs.split_ascii_whitespace().any(|name| programs.iter().any(|program| program == name)) {
            // If this fails, so will the program, and it will say why.
            let _ = fs::create_dir_all(&path);
        }
        paths.push(path);
    }
    paths
}

impl BaseFolder {
    /// Returns where the folder is, or `None` if that is unknown or not an absolute path.
    fn locate(self, home: Option<&Path>, inherited_variables: &[String]) -> Option<PathBuf> {
        let is_inherited = inherited_variables.iter().any(|name| name == self.variable);
        let folder = if is_inherited && let Some(moved) = env::var_os(self.variable) {
            PathBuf::from(moved)
        } else {
            home?.join(self.default_in_home)
        };
        if folder.is_absolute() { Some(folder) } else { None }
    }
}
