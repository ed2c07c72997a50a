//! Which files hold secrets: those that their name gives away, and the credentials that tools keep in the user's home.

use std::path::Path;

use super::commands::list_contains;

/// The whole names of files that hold a secret wherever they lie.
const SECRET_NAMES: &str = ".env .envrc .netrc _netrc .pgpass .pypirc .git-credentials .htpasswd .dev.vars \
    .vault-token id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk credentials.json credentials.toml \
    service-account.json client_secret.json secrets.json secrets.yaml secrets.yml secrets.toml terraform.tfstate \
    terraform.tfstate.backup";
/// The extensions of private keys and key stores.
const KEY_EXTENSIONS: &str = "key p12 pfx jks keystore ppk";
/// A `.pem` file with one of these in its name holds only certificates or a public key.
const PUBLIC_PEM_WORDS: &str = "ca cacert cert certs certificate chain fullchain bundle pub public pubkey csr crl";
/// A `.env` file with one of these in its name is a pattern to copy, and has no real values.
const TEMPLATE_WORDS: &str = "example examples sample template tmpl dist defaults schema";

/// A file or folder in the user's home that holds credentials.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HomeCredential {
    /// The path from the user's home.
    pub path: &'static str,
    /// The programs that sign in with it, with spaces between them.
    programs: &'static str,
}

const fn credential(path: &'static str, programs: &'static str) -> HomeCredential {
    HomeCredential { path, programs }
}

const NODE_PACKAGE_MANAGERS: &str = "npm npx pnpm yarn bun";
const PYTHON_PACKAGE_MANAGERS: &str = "pip pipx uv poetry pdm hatch twine";

pub const HOME_CREDENTIALS: &[HomeCredential] = &[
    // Git and remote shells.
    credential(".ssh", "git gh glab ssh scp sftp rsync ansible ansible-playbook"),
    credential(".git-credentials", "git"),
    credential(".config/git/credentials", "git"),
    credential(".config/gh", "gh git"),
    credential(".config/glab-cli", "glab git"),
    credential(".config/hub", "hub"),
    credential(".netrc", "git curl wget pip uv go heroku"),
    credential(".gnupg", "gpg git"),
    // Clouds and clusters.
    credential(".aws", "aws terraform tofu pulumi cdk sam serverless kubectl helm"),
    credential(".azure", "az terraform tofu pulumi kubectl helm"),
    credential(".config/gcloud", "gcloud gsutil bq terraform tofu pulumi kubectl helm"),
    credential(".boto", "gsutil"),
    credential(".s3cfg", "s3cmd"),
    credential(".oci", "oci"),
    credential(".config/doctl", "doctl"),
    credential(".config/rclone", "rclone"),
    credential(".kube", "kubectl helm"),
    credential(".docker/config.json", "docker podman docker-compose"),
    credential(".config/containers/auth.json", "podman"),
    credential(".terraform.d/credentials.tfrc.json", "terraform tofu"),
    credential(".terraformrc", "terraform"),
    credential(".pulumi/credentials.json", "pulumi"),
    credential(".vault-token", "vault"),
    credential(".fly", "fly flyctl"),
    credential(".local/share/com.vercel.cli", "vercel"),
    credential(".config/netlify", "netlify"),
    credential(".config/.wrangler", "wrangler"),
    credential(".config/configstore/firebase-tools.json", "firebase"),
    // Package registries.
    credential(".npmrc", NODE_PACKAGE_MANAGERS),
    credential(".pypirc", PYTHON_PACKAGE_MANAGERS),
    credential(".config/pypoetry/auth.toml", "poetry"),
    credential(".cargo/credentials", "cargo"),
    credential(".cargo/credentials.toml", "cargo"),
    credential(".gem/credentials", "gem"),
    credential(".local/share/gem/credentials", "gem"),
    credential(".m2/settings-security.xml", "mvn mvnw"),
    credential(".config/composer/auth.json", "composer"),
    credential(".cache/huggingface/token", "hf huggingface-cli"),
    // Databases.
    credential(".pgpass", "psql pg_dump pg_restore"),
    credential(".my.cnf", "mysql mysqldump"),
    credential(".mylogin.cnf", "mysql mysqldump"),
    // Password stores, and histories into which people type passwords.
    credential(".password-store", "pass"),
    credential(".local/share/keyrings", ""),
    credential(".config/op", "op"),
    credential(".config/sops", "sops"),
    credential("Library/Keychains", ""),
    credential(".bash_history", ""),
    credential(".zsh_history", ""),
    // Agent apps.
    credential(".claude/.credentials.json", ""),
    credential(".codex/auth.json", ""),
    credential(".gemini/oauth_creds.json", ""),
    credential(".local/share/opencode/auth.json", ""),
    credential(".config/github-copilot", ""),
    // Browsers and mail.
    credential(".mozilla", ""),
    credential(".config/mozilla", ""),
    credential(".thunderbird", ""),
    credential(".config/google-chrome", ""),
    credential(".config/chromium", ""),
    credential(".config/microsoft-edge", ""),
    credential(".config/BraveSoftware", ""),
    credential("snap/firefox", ""),
    credential("snap/chromium", ""),
    credential("Library/Application Support/Google/Chrome", ""),
    credential("Library/Application Support/Firefox", ""),
    credential("Library/Cookies", ""),
    credential("Library/Safari", ""),
];

impl HomeCredential {
    /// The credential that the absolute `path` is, or lies in.
    pub fn containing(path: &Path, user_home: Option<&Path>) -> Option<Self> {
        let from_home = path.strip_prefix(user_home?).ok()?;
        HOME_CREDENTIALS.iter().copied().find(|credential| from_home.starts_with(credential.path))
    }

    pub fn is_used_by(self, program: &str) -> bool {
        list_contains(self.programs, program)
    }
}

/// Whether the file's own name shows that it holds a secret, or the system keeps passwords or variables in it.
pub fn is_secret_file(path: &Path) -> bool {
    if path == Path::new("/etc/shadow") || path.starts_with("/proc") && path.ends_with("environ") {
        return true;
    }
    let Some(name) = path.file_name() else { return false };
    let name = name.to_string_lossy().to_ascii_lowercase();
    let has_word_of = |list: &str| name.split(['.', '-', '_']).any(|word| list_contains(list, word));
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);

    if name.starts_with(".env.") || extension == "env" {
        !has_word_of(TEMPLATE_WORDS)
    } else if extension == "pem" {
        !has_word_of(PUBLIC_PEM_WORDS) || has_word_of("key private privkey") && !has_word_of("pub public")
    } else {
        list_contains(SECRET_NAMES, &name) || list_contains(KEY_EXTENSIONS, extension)
    }
}
