//! Standing approvals that an operator gives and revokes while servers run.
//!
//! A workspace's allowances are one record, which the claim of a change that relies on one expects. So no change
//! starts on an allowance after its revocation has returned.

use melra_core::{
    audit,
    place::Place,
    policy::standing::{Allowance, AutoApproval},
    refusal::Refusal,
    store::{Commit, Expect, StoreError, Version, Write},
    task::{approval::Provenance, records::key},
    to_json,
};
use uuid::Uuid;

use super::Kernel;
use crate::{Ledger, clock::commit_id, ledger::decode, now};

const MOST_ALLOWANCES: usize = 256;

impl Kernel {
    /// Lets changes that `rule` covers run unasked in this workspace. The rule is given an id of its own.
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
        let workspace = self.policy().place().to_string();
        let render_digest = self.ledger().vault.digest("render", &to_json(&(&workspace, &rule, expires_at, max)));
        let provenance = Provenance { render_digest, channel: self.policy().rules.mode.into(), approver, decided_at };
        let allowance = Allowance { rule, expires_at, max, used: 0, provenance };
        self.change_allowances(|live| {
            if live.len() >= MOST_ALLOWANCES {
                return Err(Refusal::TooManyAllowances(MOST_ALLOWANCES));
            }
            live.push(allowance.clone());
            Ok((allowance.clone(), audit::of_allowance(&workspace, &allowance)))
        })
        .await
    }

    /// Ends the one allowance whose id starts with `prefix`.
    pub async fn revoke(&self, prefix: &str, operator: &str) -> Result<Allowance, Refusal> {
        self.change_allowances(|live| {
            let named: Vec<_> = live.extract_if(.., |allowance| allowance.rule.id.starts_with(prefix)).collect();
            let [revoked] = <[_; 1]>::try_from(named).map_err(|_| Refusal::AllowanceNotFound(prefix.into()))?;
            let chained = audit::of_revocation(&self.policy().place().to_string(), &revoked, operator);
            Ok((revoked, chained))
        })
        .await
    }

    async fn change_allowances(
        &self,
        change: impl Fn(&mut Vec<Allowance>) -> Result<(Allowance, Vec<Write>), Refusal>,
    ) -> Result<Allowance, Refusal> {
        let ledger = self.ledger();
        let place = self.policy().place();
        loop {
            let (mut live, version) = ledger.stored_allowances(&place).await?;
            let key = key::allowances(&place);
            let (changed, mut writes) = change(&mut live)?;
            writes.push(Write::Put { value: ledger.vault.seal(&key, &to_json(&live))?, key: key.clone() });
            match ledger.store.commit(Commit { id: commit_id(), expects: vec![Expect { key, version }], writes }).await
            {
                Err(StoreError::Conflict { .. }) => {}
                committed => return Ok(committed.map(|_| changed)?),
            }
        }
    }
}

impl Ledger {
    /// The allowances of a workspace on this machine that have neither expired nor been used up.
    pub async fn allowances(&self, workspace: &str) -> Result<Vec<Allowance>, StoreError> {
        Ok(self.stored_allowances(&Place { host: self.store.host(), workspace: workspace.into() }).await?.0)
    }

    pub(crate) async fn stored_allowances(
        &self,
        place: &Place<'_>,
    ) -> Result<(Vec<Allowance>, Option<Version>), StoreError> {
        let key = key::allowances(place);
        let Some(entry) = self.store.get(&key).await? else { return Ok((Vec::new(), None)) };
        let mut allowances: Vec<Allowance> = decode(&key, &self.vault.open(&key, &entry.value)?)?;
        allowances.retain(|allowance| allowance.is_live(now()));
        Ok((allowances, Some(entry.version)))
    }
}
