//! Finds the verb of a cloud client whose subcommands nest to any depth, as in `gcloud compute instances list`.

use super::prelude::*;
use crate::policy::commands::programs::row::{DEPLOY, SERVICE};

const QUERY_VERBS: &str =
    "cat describe get get-iam-policy get-value info list log logs ls read show status tail version";
const SECRET_VERBS: &str = "access get-access-token print-access-token print-identity-token";
/// The verbs that write. The search stops at one, so that a name like `list` after it is not taken for the verb.
const WRITING_VERBS: &str = "add apply cancel connect create delete destroy disable enable execute import invoke login \
    move patch publish purge remove reset resize restart restore rm scp set ssh start stop submit sync unset update \
    upload";
/// The words that show that a query is about credentials.
const SECRET_GROUPS: &str = "credential credentials keys secret";

pub(in super::super) fn read_verb(arguments: &Arguments<'_>, description: &mut Description) {
    // A subcommand that has its own row needs no verb.
    if arguments.row.subcommands.is_empty() && !arguments.subcommands.is_empty() {
        return;
    }
    let mut is_about_secrets = false;
    for (position, operand) in arguments.operands.iter().enumerate() {
        let Some(word) = operand.word.as_literal().filter(|_| !operand.may_be_option_value) else { return };
        let first_word = word.split('-').next().unwrap_or_default();
        let prints_secret = list_contains(SECRET_VERBS, word);
        description.call.reach = if prints_secret || list_contains(QUERY_VERBS, word) || first_word == "list" {
            description.call.prints_secret = prints_secret || is_about_secrets;
            Reach::Network
        } else if word == "deploy" || word == "up" {
            DEPLOY
        } else if list_contains(WRITING_VERBS, first_word) {
            SERVICE
        } else {
            is_about_secrets |= list_contains(SECRET_GROUPS, word);
            continue;
        };
        description.call.subcommand_count = arguments.subcommands.len() + position + 1;
        return;
    }
}
