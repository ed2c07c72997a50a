//! Allowances: the standing approvals that an operator gives and revokes while servers run.
//!
//! A workspace's allowances are one record. The commit that starts a change on an allowance expects that record's
//! version, so no change starts on an allowance after its revocation has returned.

use melra_core::{
    audit,
    policy::standing::{Allowance, AutoApproval},
    refusal::Refusal,
    store::{Commit, Expect, StoreError, Write},
    task::{approval::Provenance, records::key},
    to_json,
};
use uuid::Uuid;

use super::handle::Kernel;
use crate::clock::{new_commit_id, now};

const MAX_ALLOWANCES: usize = 256;

/// The result of adding or removing one allowance.
struct AllowanceEdit {
    /// The allowance that was added or removed.
    allowance: Allowance,
    /// The writes that put the edit on the audit chain.
    audit_writes: Vec<Write>,
}

impl Kernel {
    /// Lets the changes that `rule` covers run in this workspace without approval, for `for_ms` milliseconds and at
    /// most `max` times. The rule is given an id of its own.
    pub async fn allow(
        &self,
        rule: AutoApproval,
        for_ms: u64,
        max: Option<u64>,
        approver: String,
    ) -> Result<Allowance, Refusal> {
        let rule = AutoApproval { id: Uuid::new_v4().to_string(), ..rule };
        let decided_at = now();
        let expires_at = decided_at.plus_ms(for_ms);
        let workspace = self.policy().location().to_string();
        // As with any approval, the record has a digest of the exact terms that the operator agreed to.
        let render_digest = self.ledger().vault.digest("render", &to_json(&(&workspace, &rule, expires_at, max)));
        let provenance = Provenance { render_digest, channel: self.policy().rules.mode.into(), approver, decided_at };
        let allowance = Allowance { rule, expires_at, max, used: 0, provenance };

        let add = |allowances: &mut Vec<Allowance>| {
            if allowances.len() >= MAX_ALLOWANCES {
                return Err(Refusal::TooManyAllowances(MAX_ALLOWANCES));
            }
            allowances.push(allowance.clone());
            let audit_writes = audit::writes_for_allowance(&workspace, &allowance);
            Ok(AllowanceEdit { allowance: allowance.clone(), audit_writes })
        };
        self.edit_allowances(add).await
    }

    /// Ends the allowance whose id starts with `prefix`. Exactly one must match.
    pub async fn revoke(&self, prefix: &str, operator: &str) -> Result<Allowance, Refusal> {
        let remove = |allowances: &mut Vec<Allowance>| {
            let matching: Vec<_> = allowances.extract_if(.., |given| given.rule.id.starts_with(prefix)).collect();
            let Ok([allowance]) = <[Allowance; 1]>::try_from(matching) else {
                return Err(Refusal::AllowanceNotFound(prefix.into()));
            };
            let audit_writes =
                audit::writes_for_revocation(&self.policy().location().to_string(), &allowance, operator);
            Ok(AllowanceEdit { allowance, audit_writes })
        };
        self.edit_allowances(remove).await
    }

    /// Applies `edit` to the workspace's live allowances and stores them, starting over if they changed meanwhile.
    async fn edit_allowances(
        &self,
        edit: impl Fn(&mut Vec<Allowance>) -> Result<AllowanceEdit, Refusal>,
    ) -> Result<Allowance, Refusal> {
        let ledger = self.ledger();
        let workspace = self.policy().location();
        loop {
            let (mut allowances, version) = ledger.read_live_allowances(&workspace).await?;
            let AllowanceEdit { allowance, audit_writes: mut writes } = edit(&mut allowances)?;

            let key = key::allowances(&workspace);
            let encrypted = ledger.vault.seal(&key, &to_json(&allowances))?;
            writes.push(Write::Put { key: key.clone(), value: encrypted });
            let commit = Commit { id: new_commit_id(), expects: vec![Expect { key, version }], writes };
            match ledger.store.commit(commit).await {
                Ok(_) => return Ok(allowance),
                Err(StoreError::Conflict { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}
