//! Tests that the undo records of the first release are still undone.
//!
//! `released_records.json` has the records that commit 65480a4 stored for these changes to [`fixture_with_files`], as
//! base64. Each test makes the same change now, and puts the released record in place of the new one.

use base64::{Engine, engine::general_purpose::STANDARD};
use melra_core::{
    id::CommitId,
    store::{Commit, Store, Vault, Write},
};

use super::*;

#[derive(serde::Deserialize)]
struct ReleasedChange {
    request: Value,
    /// Whether the record is that of the change's undo.
    of_undo: bool,
    record: String,
}

fn replace_record(fixture: &Fixture, task: &Value, record: &[u8]) {
    fixture.with_store(async |store| {
        let key = format!("undo/{}", id_of(task));
        let claim_time = store.get(&key).await.unwrap().unwrap().value[..8].to_vec();
        let value = [claim_time, store.vault().seal(&key, record).unwrap()].concat();
        let writes = vec![Write::Put { key, value }];
        store.commit(Commit { id: CommitId(uuid::Uuid::new_v4()), expects: Vec::new(), writes }).await.unwrap();
    });
}

#[test]
fn every_kind_of_released_record_is_undone_unless_its_paths_have_changed() {
    let changes: Vec<ReleasedChange> = serde_json::from_str(include_str!("released_records.json")).unwrap();
    for ReleasedChange { request, of_undo, record } in changes {
        let fixture = fixture_with_files();
        let agent = fixture.serve();
        let mut before = describe_tree(&fixture.workspace);
        let mut task = run_expecting_success(&agent, &request);
        if of_undo {
            before = describe_tree(&fixture.workspace);
            task = run_expecting_success(&agent, &file_undo(&task));
        }
        replace_record(&fixture, &task, &STANDARD.decode(record).unwrap());

        let undone = run_expecting_success(&agent, &file_undo(&task));
        assert_eq!(describe_tree(&fixture.workspace), before, "{request}");
        assert_starts_with(&run_expecting_failure(&agent, &file_undo(&task)), "undo_conflict:");
        run_expecting_success(&agent, &file_undo(&undone));
    }
}
