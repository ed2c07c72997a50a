//! The expansion of `${VAR}` and `~/` in the entries of the policy's `mcpServers`.

use melra_core::policy::upstream::ExpandedUpstream;
use serde_json::{Value, json};

use crate::fixture::policy_from;

/// The environment that MELRA is taken to have.
const ENVIRONMENT: [(&str, &str); 7] = [
    ("A", "one"),
    ("EMPTY", ""),
    ("LIKE_A_REFERENCE", "${A}"),
    ("HOME", "/users/ana"),
    ("lower", "two"),
    ("PAY", "hush"),
    ("MELRA_PAYLOAD_KEY", "hush"),
];

/// Expands a server's `entry`, under a policy that has a credential in the variable `PAY`.
fn expand(entry: Value) -> Result<ExpandedUpstream, String> {
    let pay = json!({"source": {"env": "PAY"}, "inject": {"header": "x"}, "hosts": ["a.test"], "capability": "*"});
    let policy = policy_from(json!({"mcpServers": {"u": entry}, "credentials": {"pay": pay}}));
    let environment = |name: &str| ENVIRONMENT.iter().find(|(set, _)| *set == name).map(|(_, value)| value.into());
    policy.rules.mcp_servers["u"].expand(&policy, &environment).map_err(|error| error.to_string())
}

#[test]
fn each_form_is_expanded_once_in_env_and_in_args() {
    for (written, expanded) in [
        ("a${A}b${env:A}${lower}", "aonebonetwo"),
        ("${A:-x} ${EMPTY:-x} ${UNSET:-x:-y} ${UNSET:-}${EMPTY}", "one x x:-y "),
        ("${LIKE_A_REFERENCE}", "${A}"),
        ("$${A} $A pa$$word ${open", "${A} $A pa$$word ${open"),
        ("~/x ~/y", "/users/ana/x ~/y"),
        ("~ana", "~ana"),
        ("${workspaceFolder} ${userHome}", "/ws /users/ana"),
    ] {
        let entry = expand(json!({"command": "c", "args": [written], "env": {"KEY": written}})).unwrap();
        assert_eq!((entry.args[0].as_str(), entry.env["KEY"].as_str()), (expanded, expanded));
    }
}

#[test]
fn an_argument_sees_the_entrys_env_and_keeps_a_scripts_own_references() {
    let script = "console.log(`${name} ${a.b} ${1} ${count:-0}`)";
    let entry = expand(json!({"command": "c", "args": ["Bearer ${KEY}", script], "env": {"KEY": "${A}"}})).unwrap();
    assert_eq!(entry.args, ["Bearer one", script]);
    let entry = expand(json!({"command": "sh", "args": ["-c", "DIR=${A}; run ${DIR}"]})).unwrap();
    assert_eq!(entry.args, ["-c", "DIR=one; run ${DIR}"]);
}

#[test]
fn a_command_is_found_from_the_policys_folder_once_it_is_expanded() {
    for (written, command) in
        [("${A}", "one"), ("bin/${A}", "/home/bin/one"), ("${HOME}/c", "/users/ana/c"), ("~/c", "/users/ana/c")]
    {
        assert_eq!(expand(json!({"command": written})).unwrap().command.unwrap(), command);
    }
    assert_eq!(expand(json!({"url": "${BASE:-https://a.test}/${A}"})).unwrap().url.unwrap(), "https://a.test/one");
}

#[test]
fn an_error_names_the_key_and_the_variable() {
    let env = |value: &str| json!({"command": "c", "env": {"KEY": value}});
    for (entry, start) in [
        (env("${UNSET}"), "its env.KEY needs the variable UNSET,"),
        (env("${unset}"), "its env.KEY needs the variable unset,"),
        (json!({"command": "c", "args": ["a", "${UNSET}"]}), "its args[1] needs the variable UNSET,"),
        (env("${PAY}"), "its env.KEY refers to PAY,"),
        (env("${MELRA_PAYLOAD_KEY:-x}"), "its env.KEY refers to MELRA_PAYLOAD_KEY,"),
        (json!({"url": "https://a.test/${env:PAY}"}), "its url refers to PAY,"),
        (env("${input:token}"), "its env.KEY has a ${...} that is neither"),
        (env("${UNSET:-${A}}"), "its env.KEY has a ${...} that is neither"),
        (json!({"url": "${A}"}), "its url is not an http or https URL"),
    ] {
        let error = expand(entry).err().unwrap();
        assert!(error.starts_with(start) && !error.contains("hush"), "{error}");
    }
}
